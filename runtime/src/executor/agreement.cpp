#include "executor/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/float16.h"

namespace vkq {
namespace {

template <typename Element>
float element_at(const std::vector<uint8_t>& bytes, size_t index) {
  Element element{};
  std::memcpy(static_cast<void*>(&element), &bytes[index * sizeof(Element)], sizeof(Element));
  return static_cast<float>(element);
}

template <typename Element>
std::string disagreement_of(float tolerance, const std::vector<uint8_t>& expected,
                            const std::vector<uint8_t>& actual) {
  const size_t count = expected.size() / sizeof(Element);
  float largest = 0;
  for (size_t i = 0; i < count; ++i) {
    const float value = element_at<Element>(expected, i);
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  const float allowed = std::is_integral_v<Element> ? tolerance : tolerance * largest;
  size_t wrong = 0;
  for (size_t i = 0; i < count; ++i) {
    const float one = element_at<Element>(expected, i);
    const float other = element_at<Element>(actual, i);
    const bool same = one == other || (std::isnan(one) && std::isnan(other));
    wrong += same || std::abs(one - other) <= allowed ? 0 : 1;
  }
  return wrong == 0 ? "" : join(wrong, " of ", count, " elements differ from the plain kernel's");
}

}  // namespace

std::string disagreement(const schema::Result& result, const std::vector<uint8_t>& expected,
                         const std::vector<uint8_t>& actual) {
  using schema::Elements;
  switch (result.elements()) {
    case Elements::Float32:
      return disagreement_of<float>(result.tolerance(), expected, actual);
    case Elements::Float16:
      return disagreement_of<Half>(result.tolerance(), expected, actual);
    case Elements::BFloat16:
      return disagreement_of<BFloat16>(result.tolerance(), expected, actual);
    case Elements::Int8:
      return disagreement_of<int8_t>(result.tolerance(), expected, actual);
    default:
      return disagreement_of<uint8_t>(result.tolerance(), expected, actual);
  }
}

}  // namespace vkq
