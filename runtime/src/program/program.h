// A .pte whose methods are each one call of a vkq delegate, or constant. Any other is refused.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/container.h"
#include "program/values.h"

namespace vkq {

// The three lists hold keys of `values`. A key may be in several, as for an input that is returned.
struct Method {
  std::string name;
  std::map<int32_t, Value> values;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<int32_t> delegate_arguments;  // its inputs, then its outputs
  std::optional<Range> plan;                // none for a constant method
  std::vector<uint8_t> plan_header;         // as it was at the load; it has the plan's checksum
};

class Program {
 public:
  explicit Program(std::unique_ptr<const Source> source);

  [[nodiscard]] const Container& container() const { return container_; }
  [[nodiscard]] const std::vector<Method>& methods() const { return methods_; }
  // Fails with the names that there are.
  [[nodiscard]] const Method& method(std::string_view name) const;
  // Fails if the file now has another plan in that place.
  [[nodiscard]] std::vector<uint8_t> read_plan(const Method& owner) const;
  // A checksum of every method's plan, which in turn has those of its weights.
  [[nodiscard]] uint32_t fingerprint() const { return fingerprint_; }

 private:
  Container container_;
  std::vector<Method> methods_;
  uint32_t fingerprint_ = 0;
};

}  // namespace vkq
