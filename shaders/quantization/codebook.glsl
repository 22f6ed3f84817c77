// What both codebook kernels share. They walk the codes (see blocks.glsl). Each block has ENTRIES
// entries of WIDTH values, and the tensor of values has WIDTH elements for each code.

#include "thread.glsl"
#include "tensors.glsl"
#define INDEX_MAP_SLOT 3
#include "blocks.glsl"

layout(constant_id = 4) const uint SOURCE_FORMAT = INT32;
layout(constant_id = 5) const uint TARGET_FORMAT = INT32;
layout(constant_id = 6) const uint CODEBOOK_FORMAT = FLOAT32;
layout(constant_id = 7) const uint ENTRIES = 2;
layout(constant_id = 8) const uint WIDTH = 1;

INPUT(0, source, SOURCE_FORMAT)
OUTPUT(1, target, TARGET_FORMAT)
INPUT(2, codebook, CODEBOOK_FORMAT)

// Where the codebooks of the walk's nth quad start.
uvec4 codebook_starts(Walk walk, uint n) { return per_lane(walk.blocks, walk, n) * (ENTRIES * WIDTH); }
