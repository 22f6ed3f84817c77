// Makes a kernel report that the driver has cut its loops short.
//
// Older lavapipe gives all the loops of an invocation 65,535 turns between them. Once those are
// spent, every loop ends after one turn, in silence. So one more loop, after the kernel's own,
// shows whether that has happened:
//
//   void main() { ... }   ->   void kernel() { ... }
//                              void main() {
//                                kernel();
//                                uint wanted = was_cut + 4, turns = 0;  // unknown to the compiler
//                                while (turns < wanted) ++turns;
//                                if (turns != wanted) was_cut = 1;
//                              }
#pragma once

#include "spirv/module.h"

namespace vkq::spirv {

// `was_cut` is the first word of a storage buffer at `binding`, which the host clears.
void check_loops(Module& module, uint32_t binding);

}  // namespace vkq::spirv
