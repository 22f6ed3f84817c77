// The little of JSON that vkq-run writes.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace vkq::runner::json {

using Members = std::vector<std::pair<std::string, std::string>>;

// Each function takes and returns JSON text.
std::string string(const std::string& text);
std::string list(const std::vector<std::string>& items, const char* separator = ", ");
std::string object(const Members& members);

}  // namespace vkq::runner::json
