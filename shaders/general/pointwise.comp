#version 450
// Evaluates a formula (program.glsl) over up to five strided operands. A thread takes one quad of
// the iteration space. An index tensor may move the reads of operand 0 or the writes.

#define STATUS_SLOT 7
#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "status.glsl"

// How a tensor's four elements lie.
const uint UNUSED = 0;
const uint QUAD = 1;        // in one aligned quad
const uint SAME = 2;        // they are one element
const uint APART = 3;
const uint COORDINATE = 4;  // nowhere: the address is the value

const uint NO_INDEX = 0;
const uint GATHER = 1;
const uint SCATTER = 2;

// What a dispatch does if an earlier one has failed the call. See emission/state_guard.py.
const uint GOES_ON = 0;
const uint STOPS = 1;
const uint INVALIDATES = 2;  // it writes -1

layout(constant_id = 1) const uint AXES = 1;
// Whether a quad stays on the innermost axis.
layout(constant_id = 2) const bool WHOLE_QUADS = false;
layout(constant_id = 3) const uint INDEXING = NO_INDEX;
layout(constant_id = 4) const uint TARGET_FORMAT = FLOAT32;
layout(constant_id = 5) const uint TARGET_ACCESS = QUAD;
layout(constant_id = 18) const uint AFTER_FAULT = GOES_ON;

// Addresses come in two vectors: operands 0 to 3; then operand 4, the index and the target.
layout(binding = 8) uniform parameters {
  uvec4 offsets[2];
  uvec4 lasts[2];  // a padded tensor's view reaches outside its storage, so reads are clamped
  uint count;
  uint index_limit;
  uint index_wrap;  // added to a negative index
  uint index_stride;
  uint index_fault;
  uint arithmetic_fault;
  uvec4 literals[8];
  uvec4 axes[48];  // innermost first: the extent as a divisor, then two vectors of strides
};

bvec4 live;

uvec4 checked(uvec4 result, bvec4 wrong) {
  if (any(bvec4(uvec4(wrong) & uvec4(live)))) report(arithmetic_fault);
  return result;
}

// int64 is held as int32, so its arithmetic reports overflow.
uvec4 op_long_add(const uvec4 a, const uvec4 b) {
  return checked(a + b, lessThan(ivec4((a ^ (a + b)) & (b ^ (a + b))), ivec4(0)));
}

uvec4 op_long_sub(const uvec4 a, const uvec4 b) {
  return checked(a - b, lessThan(ivec4((a ^ b) & (a ^ (a - b))), ivec4(0)));
}

uvec4 op_long_mul(const uvec4 a, const uvec4 b) {
  ivec4 high, low;
  imulExtended(ivec4(a), ivec4(b), high, low);
  return checked(uvec4(low), notEqual(high, low >> 31));
}

uvec4 op_require(const uvec4 result, const uvec4 holds) { return checked(result, not(bvec4(holds))); }

// Reports the values of the first live lane that is wrong. Returns whether there is one.
bool report_lane(bvec4 wrong, uint fault, uvec4 first_values, uvec4 second_values) {
  bvec4 failing = bvec4(uvec4(wrong) & uvec4(live));
  if (!any(failing)) return false;
  uvec2 values = uvec2(0u);
  [[unroll]] for (int lane = 3; lane >= 0; --lane) {
    if (failing[lane]) values = uvec2(first_values[lane], second_values[lane]);
  }
  report(fault, values.x, values.y);
  return true;
}

// As `require`, with a message of its own and two values for it.
uvec4 op_check(const uvec4 result, const uvec4 holds, const uvec4 fault, const uvec4 a, const uvec4 b) {
  report_lane(not(bvec4(holds)), fault.x, a, b);
  return result;
}

#define USE_OWN_FUNCTIONS \
  p = op_check(op_require(op_long_mul(op_long_add(p, p), op_long_sub(p, p)), p), p, p, p, p);
#include "program.glsl"

#define OPERAND(slot, name, FORMAT, ACCESS)                                                    \
  layout(constant_id = 6 + 2 * slot) const uint FORMAT = FLOAT32;                              \
  layout(constant_id = 7 + 2 * slot) const uint ACCESS = UNUSED;                               \
  INPUT(slot, name, FORMAT)                                                                    \
  uvec4 name##_load(uvec4 at) {                                                                \
    if (ACCESS == UNUSED || ACCESS == COORDINATE) return at;                                   \
    at = min(at, lasts[slot / 4][slot % 4]);                                                   \
    if (ACCESS == QUAD) return decode_words(name##_quad(at.x / 4u), FORMAT);                   \
    return decode_words(ACCESS == SAME ? uvec4(name##_field(at.x)) : name##_fields(at), FORMAT); \
  }

OPERAND(0, operand0, OPERAND0_FORMAT, OPERAND0_ACCESS)
OPERAND(1, operand1, OPERAND1_FORMAT, OPERAND1_ACCESS)
OPERAND(2, operand2, OPERAND2_FORMAT, OPERAND2_ACCESS)
OPERAND(3, operand3, OPERAND3_FORMAT, OPERAND3_ACCESS)
OPERAND(4, operand4, OPERAND4_FORMAT, OPERAND4_ACCESS)
OPERAND(5, index, INDEX_FORMAT, INDEX_ACCESS)
OUTPUT(6, target, TARGET_FORMAT)
SHARED_STORE(target, TARGET_FORMAT)

void locate(uint element, out uvec4 low, out uvec4 high) {
  low = offsets[0];
  high = offsets[1];
  [[unroll]] for (uint i = 0u; i < AXES; ++i) {
    uint digit = i + 1u < AXES ? take_digit(element, axes[3u * i].xy) : element;
    low += digit * axes[3u * i + 1u];
    high += digit * axes[3u * i + 2u];
  }
}

#define ADDRESSES(vectors, which) \
  uvec4(vectors[0].which, vectors[1].which, vectors[2].which, vectors[3].which)

void main() {
  uint first = thread_index() * 4u;
  if (first >= count) return;
  if (AFTER_FAULT == STOPS && status_word != 0u) return;
  live = lessThan(first + LANES, uvec4(count));

  uvec4 low[4], high[4];
  locate(first, low[0], high[0]);
  [[unroll]] for (uint lane = 1u; lane < 4u; ++lane) {
    if (WHOLE_QUADS) {
      low[lane] = low[0] + lane * axes[1];
      high[lane] = high[0] + lane * axes[2];
    } else {
      locate(first + lane, low[lane], high[lane]);
    }
  }

  uvec4 read_at = ADDRESSES(low, x), write_at = ADDRESSES(high, z);
  if (INDEXING != NO_INDEX) {
    uvec4 given = index_load(ADDRESSES(high, y)), limit = uvec4(index_limit);
    uvec4 index = given + (given >> 31) * index_wrap;
    if (report_lane(greaterThanEqual(index, limit), index_fault, given, limit)) return;
    if (INDEXING == GATHER) read_at += index * index_stride;
    if (INDEXING == SCATTER) write_at += index * index_stride;
  }

  uvec4 words = program(operand0_load(read_at), operand1_load(ADDRESSES(low, y)),
                        operand2_load(ADDRESSES(low, z)), operand3_load(ADDRESSES(low, w)),
                        operand4_load(ADDRESSES(high, x)));
  if (AFTER_FAULT == INVALIDATES && status_word != 0u) words = uvec4(~0u);
  uvec4 fields = encode_words(words, TARGET_FORMAT);
  if (TARGET_ACCESS == QUAD) {
    target_store(write_at.x / 4u, fields);
    return;
  }
  [[unroll]] for (uint lane = 0u; lane < 4u; ++lane) {
    if (live[lane]) target_store_field(write_at[lane], fields[lane]);
  }
}
