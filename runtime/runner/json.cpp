#include "json.h"

namespace vkq::runner::json {

std::string string(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      quoted += '\\';
    }
    quoted += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return quoted + "\"";
}

std::string list(const std::vector<std::string>& items, const char* separator) {
  std::string text;
  for (const std::string& item : items) {
    text.append(text.empty() ? "" : separator).append(item);
  }
  return "[" + text + "]";
}

std::string object(const Members& members) {
  std::string text;
  for (const auto& [name, value] : members) {
    text.append(text.empty() ? "" : ", ").append(string(name)).append(": ").append(value);
  }
  return "{" + text + "}";
}

}  // namespace vkq::runner::json
