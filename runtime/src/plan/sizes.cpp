#include "plan/sizes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/checked.h"
#include "base/error.h"

namespace vkq {
namespace {

using schema::Opcode;

bool store(Checked value, int64_t& result) {
  result = value.value_or(0);
  return value.has_value();
}

double real_in(int64_t bits) {
  double real = 0;
  std::memcpy(&real, &bits, sizeof(real));
  return real;
}

bool store_real(double real, int64_t& result) {
  std::memcpy(&result, &real, sizeof(result));
  return std::isfinite(real);
}

bool store_whole(double whole, int64_t& result) {
  const bool fits = std::fabs(whole) < 0x1p62;
  result = fits ? static_cast<int64_t>(whole) : 0;
  return fits;
}

bool store_word(double real, int64_t& result) {
  if (!(std::fabs(real) <= std::numeric_limits<float>::max())) {
    return false;
  }
  const auto narrow = static_cast<float>(real);
  uint32_t word = 0;
  std::memcpy(&word, &narrow, sizeof(word));
  result = word;
  return true;
}

// Returns false if the result is not finite.
bool apply_to_reals(Opcode operation, double a, double b, int64_t& result) {
  switch (operation) {
    case Opcode::RealAdd:
      return store_real(a + b, result);
    case Opcode::RealMultiply:
      return store_real(a * b, result);
    case Opcode::RealDivide:
      return b != 0 && store_real(a / b, result);
    case Opcode::RealPower:
      return store_real(std::pow(a, b), result);
    case Opcode::RealMaximum:
      return store_real(std::max(a, b), result);
    case Opcode::RealFloor:
      return store_whole(std::floor(a), result);
    case Opcode::RealRound:
      return store_whole(std::nearbyint(a), result);
    case Opcode::RealToWord:
      return store_word(a, result);
    default:
      return false;
  }
}

// Returns false on overflow or division by zero. Division rounds down, as Python's does.
bool apply(Opcode operation, int64_t a, int64_t b, int64_t& result) {
  switch (operation) {
    case Opcode::Add:
      return store(checked_sum(a, b), result);
    case Opcode::Subtract:
      return store(checked_difference(a, b), result);
    case Opcode::Multiply:
      return store(checked_product(a, b), result);
    case Opcode::FloorDivide:
    case Opcode::Modulo: {
      if (b == 0 || a == std::numeric_limits<int64_t>::min()) {
        return false;
      }
      const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
      result = operation == Opcode::Modulo ? (a % b) + (borrow * b) : (a / b) - borrow;
      return true;
    }
    case Opcode::Minimum:
      result = std::min(a, b);
      return true;
    case Opcode::Maximum:
      result = std::max(a, b);
      return true;
    case Opcode::Equal:
      result = a == b ? 1 : 0;
      return true;
    case Opcode::LessEqual:
      result = a <= b ? 1 : 0;
      return true;
    case Opcode::ToReal:
      return store_real(static_cast<double>(a), result);
    default:
      return apply_to_reals(operation, real_in(a), real_in(b), result);
  }
}

}  // namespace

Sizes::Sizes(const schema::Plan& plan) : plan_(plan), values_(plan.expressions()->size()) {}

void Sizes::update(const Argument* inputs) {
  bool defined = true;
  for (uint32_t i = 0; i < values_.size(); ++i) {
    if (!evaluate(*plan_.expressions()->Get(i), inputs, values_[i])) {
      values_[i] = 0;
      defined = false;
    }
  }
  // A wrong input explains more than the arithmetic that it broke, so it is reported first.
  check_shapes(inputs);
  for (const auto* each : *plan_.checks()) {
    check(*each);
  }
  if (!defined) {
    fail(Cause::BadArgument, "a size computed from the inputs overflows or is undefined");
  }
}

bool Sizes::evaluate(const schema::Expression& expression, const Argument* inputs,
                     int64_t& result) const {
  const auto a = static_cast<size_t>(expression.a());
  const auto b = static_cast<size_t>(expression.b());
  switch (expression.opcode()) {
    case Opcode::Constant:
      result = expression.a();
      return true;
    case Opcode::InputSize:
      result = inputs[a].shape[b];
      return true;
    case Opcode::InputInteger:
      result = inputs[a].integer;
      return true;
    case Opcode::InputElement: {
      const size_t size = plan_.inputs()->Get(static_cast<uint32_t>(a))->tensor()->element_size();
      if (inputs[a].data == nullptr || b >= inputs[a].bytes / size) {
        return false;
      }
      result = size == sizeof(int64_t) ? static_cast<const int64_t*>(inputs[a].data)[b]
                                       : static_cast<const int32_t*>(inputs[a].data)[b];
      return true;
    }
    default:
      return apply(expression.opcode(), values_[a], values_[b], result);
  }
}

void Sizes::check_shapes(const Argument* inputs) const {
  for (uint32_t i = 0; i < plan_.inputs()->size(); ++i) {
    const schema::Argument& input = *plan_.inputs()->Get(i);
    const uint32_t rank = input.tensor() == nullptr ? 0 : input.tensor()->shape()->size();
    for (uint32_t d = 0; d < rank; ++d) {
      const uint32_t size = input.tensor()->shape()->Get(d);
      if (inputs[i].shape[d] != values_[size]) {
        const bool fixed = plan_.expressions()->Get(size)->opcode() == Opcode::Constant;
        fail(Cause::BadArgument, "dimension ", d, " of input '", text(input.name()), "' has size ",
             inputs[i].shape[d], ", but must be ", values_[size],
             fixed ? ", as exported" : " to match the dimension that it shares a size with");
      }
    }
  }
}

void Sizes::check(const schema::Check& check) const {
  if (values_[check.condition()] != 0) {
    return;
  }
  std::string message(text(check.message()));
  for (const uint32_t value : *check.values()) {
    fill_next_blank(message, values_[value]);
  }
  fail(Cause::BadArgument, message);
}

uint32_t Sizes::word(uint32_t expression) const {
  const int64_t value = values_[expression];
  if (value < std::numeric_limits<int32_t>::min() || value > std::numeric_limits<uint32_t>::max()) {
    fail(Cause::BadArgument, "the kernel parameter ", value, " does not fit in 32 bits");
  }
  return static_cast<uint32_t>(value);
}

uint64_t Sizes::element_count(const schema::Tensor& tensor) const {
  const uint64_t room = plan_.arenas()->Get(tensor.arena()) - tensor.offset();
  int64_t count = 1;
  bool valid = true;
  for (const uint32_t size : *tensor.shape()) {
    valid = valid && values_[size] >= 0 && store(checked_product(count, values_[size]), count);
  }
  if (!valid || static_cast<uint64_t>(count) > room / device_element_size(tensor)) {
    fail(Cause::BadArgument, "a tensor is larger than the memory that was planned for it");
  }
  return count;
}

}  // namespace vkq
