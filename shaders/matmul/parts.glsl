// The parts of which every product kernel is made: they load the source, load the weights,
// multiply, and store the result. The build's flags choose the arithmetic.

#if defined(SIGNED_DOT) || defined(MIXED_DOT)
#extension GL_EXT_spirv_intrinsics : require
#endif
#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif

#include "thread.glsl"
#include "divide.glsl"
#include "exact.glsl"
#include "tensors.glsl"
#include "panels.glsl"
#include "superblocks.glsl"
#include "geometry.glsl"
#include "parameters.glsl"
#include "epilogue.glsl"

#define EACH_ROW [[unroll]] for (uint r = 0u; r < ROWS; ++r)
#define EACH_COLUMN_QUAD [[unroll]] for (uint c = 0u; c < COLUMN_QUADS; ++c)
#define EACH_LANE [[unroll]] for (uint i = 0u; i < 4u; ++i)

#include "source.glsl"
#include "selection.glsl"
#include "weights.glsl"
#if defined(SIGNED_DOT) || defined(MIXED_DOT)
#include "integer_product.glsl"
#elif defined(HALVES)
#include "half_product.glsl"
#else
#include "float_product.glsl"
#endif
#include "result.glsl"

// The batch, the first row and the first column of this workgroup's tile, in units of a tile.
uvec3 tile_of_workgroup() {
  uint batch = group_index();
  uint fastest = take_digit(batch, tiles.xy), slower = take_digit(batch, tiles.zw);
  return ROWS_FIRST ? uvec3(batch, fastest, slower) : uvec3(batch, slower, fastest);
}
