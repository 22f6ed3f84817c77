// Access to a tensor of any format. Elements are packed densely, lowest bits first, and are moved
// in quads of four. Every tensor is padded to a whole quad, so a thread that writes whole
// quads owns their words. One that writes single narrow elements needs SHARED_STORE's atomics.

#include "formats.glsl"

// Declares name_field(element), name_fields(elements), name_quad(quad) and name_floats(quad).
#define TENSOR(slot, access, name, format)                                                         \
  layout(binding = slot) access buffer name##_as_words { uint name##_words[]; };                   \
  layout(binding = slot) access buffer name##_as_pairs { uvec2 name##_pairs[]; };                  \
  layout(binding = slot) access buffer name##_as_quads { uvec4 name##_quads[]; };                  \
                                                                                                   \
  uint name##_bits_at(uint position, uint count) {                                                 \
    uint shift = position & 31u;                                                                   \
    uint bits = name##_words[position >> 5] >> shift;                                              \
    if ((BITS(format) & (BITS(format) - 1u)) != 0u) {                                              \
      bits |= name##_words[(position + count - 1u) >> 5] << 1 << (31u - shift);                    \
    }                                                                                              \
    return bits;                                                                                   \
  }                                                                                                \
                                                                                                   \
  uint name##_field(uint element) {                                                                \
    if (BITS(format) == 32u) return name##_words[element];                                         \
    return name##_bits_at(element * BITS(format), BITS(format)) & FIELD_MASK(format);              \
  }                                                                                                \
                                                                                                   \
  uvec4 name##_fields(uvec4 at) {                                                                  \
    return uvec4(name##_field(at.x), name##_field(at.y), name##_field(at.z), name##_field(at.w));  \
  }                                                                                                \
                                                                                                   \
  uvec4 name##_quad(uint quad) {                                                                   \
    if (BITS(format) == 32u) return name##_quads[quad];                                            \
    if (BITS(format) == 16u) return (name##_pairs[quad].xxyy >> uvec4(0, 16, 0, 16)) & 0xFFFFu;    \
    uint bits = BITS(format) == 8u ? name##_words[quad]                                            \
                                   : name##_bits_at(quad * 4u * BITS(format), 4u * BITS(format));  \
    uint width = BITS(format); /* the validation layer misfolds a specialized vector */            \
    return uvec4(bits, bits >> width, bits >> 2u * width, bits >> 3u * width) & FIELD_MASK(format); \
  }                                                                                                \
                                                                                                   \
  vec4 name##_floats(uint quad) {                                                                  \
    if (format == HALF) return unpack_halves(name##_pairs[quad]);                                  \
    return decode_floats(name##_quad(quad), format);                                               \
  }

#define FIELD_MASK(format) (0xFFFFFFFFu >> (32u - BITS(format)))

// Declares name_store(quad, fields), for formats of 8, 16 or 32 bits.
#define STORE(name, format)                                                                        \
  void name##_store(uint quad, uvec4 fields) {                                                     \
    fields &= FIELD_MASK(format);                                                                  \
    if (BITS(format) == 32u) {                                                                     \
      name##_quads[quad] = fields;                                                                 \
    } else if (BITS(format) == 16u) {                                                              \
      name##_pairs[quad] = fields.xz | fields.yw << 16;                                            \
    } else {                                                                                       \
      name##_words[quad] = fields.x | fields.y << 8 | fields.z << 16 | fields.w << 24;             \
    }                                                                                              \
  }

// Declares name_store_field(element, field), for where another thread may own the rest of a word.
#define SHARED_STORE(name, format)                                                                 \
  void name##_store_field(uint element, uint field) {                                              \
    if (BITS(format) == 32u) {                                                                     \
      name##_words[element] = field;                                                               \
      return;                                                                                      \
    }                                                                                              \
    uint position = element * BITS(format), shift = position & 31u;                                \
    uint mask = FIELD_MASK(format) << shift, expected, found = 0u;                                 \
    do {                                                                                           \
      expected = found;                                                                            \
      found = atomicCompSwap(name##_words[position >> 5], expected,                                \
                             expected & ~mask | field << shift & mask);                            \
    } while (found != expected);                                                                   \
  }

#define INPUT(slot, name, format) TENSOR(slot, readonly, name, format)
#define OUTPUT(slot, name, format) TENSOR(slot, , name, format) STORE(name, format)
