#version 450
// Greedy non-maximum suppression, with a workgroup for each image. Each round keeps the best box
// that is left, and strikes out those of its class that overlap it too much.
//
// All tensors are dense: boxes are [images, candidates] of (left, top, right, bottom), and the
// scores, the classes and the keys have one word for each. The target is [images, kept_count].
// A thread owns every gl_WorkGroupSize.x-th key, so only the search for the best needs barriers.

#include "thread.glsl"
#include "exact.glsl"

layout(constant_id = 1) const bool HAS_CLASSES = false;

layout(binding = 0) readonly buffer boxes { vec4 corners[]; };
layout(binding = 1) readonly buffer scores { float score_values[]; };
layout(binding = 2) readonly buffer classes { uint class_words[]; };
layout(binding = 3) buffer keys { uint key_words[]; };
layout(binding = 4) writeonly buffer target { uint target_words[]; };

layout(push_constant) uniform parameters {
  uint image_count;
  uint candidates;
  uint kept_count;
  float most_overlap;
  float least_score;
};

const uint STRUCK_OUT = 0;  // the lowest key
const uint NO_BOX = 0xFFFFFFFFu;

shared uint best_keys[gl_WorkGroupSize.x];
shared uint best_places[gl_WorkGroupSize.x];

// Keys are in the order of their scores.
uint key_of(float score) {
  if (is_nan(score) || !(score > least_score)) return STRUCK_OUT;
  uint bits = score == 0.0 ? 0u : floatBitsToUint(score);
  return bits >= SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

bool overlaps(vec4 a, vec4 b) {
  precise vec2 sides = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0);
  precise float both = sides.x * sides.y;
  precise float either = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y) - both;
  return both > 0.0 && exact_divide(both, either) > most_overlap;
}

// Returns the place of the workgroup's highest key. Of equal ones, the first wins.
uint best_of_all(uint key, uint place) {
  uint thread = gl_LocalInvocationID.x;
  barrier();  // the last round's result has been read
  best_keys[thread] = key;
  best_places[thread] = place;
  for (uint distance = gl_WorkGroupSize.x / 2u; distance > 0u; distance /= 2u) {
    barrier();
    if (thread < distance) {
      uint other_key = best_keys[thread + distance], other_place = best_places[thread + distance];
      if (other_key > key || (other_key == key && other_place < place)) {
        key = other_key;
        place = other_place;
      }
      best_keys[thread] = key;
      best_places[thread] = place;
    }
  }
  barrier();
  return best_places[0];
}

void main() {
  uint image = group_index(), first = image * candidates, kept = NO_BOX;
  if (image >= image_count) return;  // as a workgroup
  for (uint round = 0u; round < kept_count; ++round) {
    uint own_key = STRUCK_OUT, own_place = NO_BOX;
    for (uint place = gl_LocalInvocationID.x; place < candidates; place += gl_WorkGroupSize.x) {
      uint key = round == 0u ? key_of(score_values[first + place]) : key_words[first + place];
      if (key != STRUCK_OUT && kept != NO_BOX) {
        bool is_rival = !HAS_CLASSES || class_words[first + place] == class_words[first + kept];
        if (place == kept || (is_rival && overlaps(corners[first + kept], corners[first + place]))) key = STRUCK_OUT;
      }
      key_words[first + place] = key;
      if (key > own_key) {
        own_key = key;
        own_place = place;
      }
    }
    kept = best_of_all(own_key, own_place);
    if (gl_LocalInvocationID.x == 0u) target_words[image * kept_count + round] = kept;
  }
}
