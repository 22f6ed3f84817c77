#include "program/program_data.h"

#include "base/error.h"

namespace vkq {

const Container* ProgramData::holder_of(std::string_view key) const {
  for (const auto& file : data_files_) {
    if (file->named(key)) {
      return file.get();
    }
  }
  return program_->container().named(key) ? &program_->container() : nullptr;
}

bool ProgramData::lend(std::string_view key, const BytesReader& reader) const {
  const Container* holder = holder_of(key);
  if (holder != nullptr) {
    holder->source().read(*holder->named(key), reader);
  }
  return holder != nullptr;
}

std::vector<uint8_t> ProgramData::bytes_of(const Value& value) const {
  if (value.exported) {
    return {value.exported->begin(), value.exported->end()};
  }
  if (value.in_program) {
    return program_->container().source().copy(*value.in_program);
  }
  const std::string& key = *value.in_named_data;
  const Container* holder = holder_of(key);
  if (holder == nullptr) {
    fail(Cause::BadProgram, "the constant ", key, " is missing: its .ptd file was not given");
  }
  expect_in_file(holder->named(key)->size == value.bytes_at(value.shape), "size of a constant");
  return holder->source().copy(*holder->named(key));
}

}  // namespace vkq
