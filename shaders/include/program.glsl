// An elementwise formula that export supplies: backend/codegen/linker.py replaces the body of program()
// with calls of the op_ functions, and drops the others. Declare `uvec4 literals[8]` first.

#include "double_float.glsl"
#include "math.glsl"
#include "powers.glsl"
#include "sine.glsl"
#include "functions.glsl"

uvec4 bits_of(vec4 x) { return floatBitsToUint(x); }
uvec4 bits_of(ivec4 x) { return uvec4(x); }
uvec4 bits_of(bvec4 x) { return uvec4(x); }

// `const` makes glslang pass parameters by value, as the linker's calls do.
#define TAKES1(name) uvec4 op_##name(const uvec4 p)
#define TAKES2(name) uvec4 op_##name(const uvec4 p, const uvec4 q)
#define TAKES3(name) uvec4 op_##name(const uvec4 p, const uvec4 q, const uvec4 r)
#define DEFINE_FLOAT1(name, result) TAKES1(name) { vec4 x = uintBitsToFloat(p); return bits_of(result); }
#define DEFINE_FLOAT2(name, result) \
  TAKES2(name) { vec4 x = uintBitsToFloat(p), y = uintBitsToFloat(q); return bits_of(result); }
#define DEFINE_FLOAT3(name, result)                                               \
  TAKES3(name) {                                                                  \
    vec4 x = uintBitsToFloat(p), y = uintBitsToFloat(q), z = uintBitsToFloat(r);  \
    return bits_of(result);                                                       \
  }
#define DEFINE_INT1(name, result) TAKES1(name) { ivec4 a = ivec4(p); return bits_of(result); }
#define DEFINE_INT2(name, result) TAKES2(name) { ivec4 a = ivec4(p), b = ivec4(q); return bits_of(result); }
#define DEFINE_INT3(name, result) \
  TAKES3(name) { ivec4 a = ivec4(p), b = ivec4(q), c = ivec4(r); return bits_of(result); }
FUNCTIONS(DEFINE_FLOAT1, DEFINE_FLOAT2, DEFINE_FLOAT3, DEFINE_INT1, DEFINE_INT2, DEFINE_INT3)

// The vector is loaded whole: indexing into a uniform one crashes Adreno 740's compiler.
uvec4 op_literal(const uint index) {
  uvec4 quad = literals[index >> 2];
  uvec2 pair = (index & 2u) == 0u ? quad.xy : quad.zw;
  return uvec4((index & 1u) == 0u ? pair.x : pair.y);
}

#ifndef USE_OWN_FUNCTIONS
#define USE_OWN_FUNCTIONS
#endif
#define USE1(name, result) p = op_##name(p);
#define USE2(name, result) p = op_##name(p, p);
#define USE3(name, result) p = op_##name(p, p, p);

// Until it is linked, this only keeps the compiler from dropping the functions.
uvec4 program(const uvec4 p0, const uvec4 p1, const uvec4 p2, const uvec4 p3, const uvec4 p4) {
  uvec4 p = op_literal(0u);
  FUNCTIONS(USE1, USE2, USE3, USE1, USE2, USE3)
  USE_OWN_FUNCTIONS
  return p;
}
