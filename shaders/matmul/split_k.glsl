// Adds up the totals of the threads that have shared out K. They lie THREADS_N apart.

#ifdef SUBGROUPS
// Only the subgroups' own numbering says which threads can shuffle with each other.
uint place_in_workgroup() { return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; }
#else
uint place_in_workgroup() { return gl_LocalInvocationID.x; }
#endif

shared vec4 partial_totals[gl_WorkGroupSize.x];

// Only the thread with the first slice of K gets the whole.
vec4 reduce_split_k(vec4 total, uint slice) {
  const uint span = THREADS_N * SPLIT_K;
  uint distance = THREADS_N;  // between the threads whose totals are still apart
#ifdef SUBGROUPS
  [[unroll]] for (uint other = THREADS_N; other < span; other *= 2u) {
    if (other < gl_SubgroupSize) total += subgroupShuffleXor(total, other);
  }
  distance = max(distance, gl_SubgroupSize);
#endif
  if (distance >= span) return total;
  uint place = place_in_workgroup();
  partial_totals[place] = total;
  barrier();
  if (slice == 0u) {
    for (uint other = distance; other < span; other += distance) total += partial_totals[place + other];
  }
  if (ROWS * COLUMN_QUADS > 1u) barrier();  // the next total goes to the same places
  return total;
}
