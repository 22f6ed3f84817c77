#include "vulkan/quirks.h"

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "vulkan/vendors.h"

// These workarounds cost so little that every driver gets them:
//
//   What goes wrong                           Source                   What vkq does
//   ----------------------------------------  -----------------------  ---------------------------
//   Adreno: a scalar read of a host-visible   ExecuTorch 5db6f22fe6    memory_types.cpp prefers
//   buffer returns the previous element                                other memory
//   Adreno: a barrier without accesses is     ExecuTorch e500fee673    commands.cpp names them
//   ignored
//   Adreno 740: a late-constant index into a  ExecuTorch 447e317605    Kernels load the vector
//   uniform vector crashes the compiler                                first; a test lints them
//   Adreno 830: an integer dot product does   audio.cpp #453           The step's next choice runs
//   not compile
//   Adreno: large matrix kernels do not       llama.cpp #6395          for_driver.h specializes
//   compile                                                            and prunes them
//   Adreno: a binding is declared several     yuzu's                   unalias.h leaves one
//   times, with different types               vulkan_device.cpp
//   `LocalSize 1 1 1` is taken for the        ncnn's gpu.cpp           specialize.h writes the
//   workgroup's size                                                   real one
//   SwiftShader on arm64: stores after a      Seen in tests/arm        for_driver.h specializes
//   branch on such a constant are dropped
//   MoltenVK: no specialization constant can  SPIRV-Cross              The same
//   size a shared array
//   Panfrost, Adreno: a long submission is    Linux's panfrost_job.c;  The option `budget`
//   killed                                    ggml #1420
//   A damaged pipeline cache is not noticed   ncnn's gpu.cpp           cache_file.cpp checks it
//   Adreno: a pipeline that did not compile   llama.cpp #19746;        created.h checks every
//   is null, and reported as a success        vulkano #1279            handle
//   A killed submission's fence is signalled  Linux's panfrost_job.c   markers.h

namespace vkq {
namespace {

using Id = vk::DriverId;

struct Entry {
  Quirk quirk;
  const char* name;
  bool (*applies)(const Identity&);
};

// Mesa names its drivers. A phone's own driver may be too old to give a name.
bool is_phone_vendors_driver(const Identity& it) {
  const uint32_t maker = it.device.vendorID;
  const bool is_phone = maker == vendor::kQualcomm || maker == vendor::kArm ||
                        maker == vendor::kImagination || maker == vendor::kSamsung;
  return is_phone && it.driver != Id::eMesaTurnip && it.driver != Id::eMesaPanvk;
}

bool is_qualcomms_driver(const Identity& it) {
  return it.device.vendorID == vendor::kQualcomm && is_phone_vendors_driver(it);
}

constexpr std::array<Entry, 10> kQuirks{{
    // Compiling on several threads crashes them.
    // Source: Dolphin's DriverDetails.cpp, which turns it off for all of Android's drivers.
    {Quirk::SerialCompiler, "serial_compiler", is_phone_vendors_driver},

    // The signed dot product is one instruction from the Adreno 750 on, but is not flagged as fast.
    // A device's id is its chip's: 0x43051401 for the 750, and 0x44... for the 800s.
    // Source: Mesa's ir3 compiler; `./dev counts a750` shows the instruction.
    {Quirk::HiddenSignedDot, "hidden_signed_dot",
     [](const Identity& it) {
       return it.device.vendorID == vendor::kQualcomm && it.device.deviceID >= 0x4305'1400;
     }},

    // Cooperative matrices crash or miscompile, so not even the tuner may try them.
    // Source: ncnn's gpu.cpp for Adreno; ExecuTorch's linear_dq8ca_qw_coopmat.glsl for Xclipse.
    {Quirk::BrokenMatrices, "broken_matrices",
     [](const Identity& it) {
       return it.device.vendorID == vendor::kQualcomm || it.device.vendorID == vendor::kSamsung;
     }},

    // Subgroup shuffles give wrong values, so they run only once the tuner has checked them.
    // Source: brokenSubgroupShuffle in Skyline's trait_manager.cpp.
    {Quirk::DoubtfulShuffles, "doubtful_shuffles", is_qualcomms_driver},

    // Float controls are reported broken. Only fp16 arithmetic gets them, since it needs them.
    // It is a guarded choice, which the tuner checks.
    // Source: Eden's vulkan_device.cpp; bionic-vulkan-wrapper #84.
    {Quirk::DoubtfulFloatControls, "doubtful_float_controls", is_qualcomms_driver},

    // AMD's own drivers list cooperative matrices on every GPU, but only RDNA3 and later have the
    // units. Those are also the first to accelerate the mixed dot product.
    // Source: ggml_vk_khr_cooperative_matrix_support in llama.cpp's ggml-vulkan.cpp.
    {Quirk::NoMatrixUnits, "no_matrix_units",
     [](const Identity& it) {
       const bool is_amds_own = it.driver == Id::eAmdProprietary || it.driver == Id::eAmdOpenSource;
       return is_amds_own && !it.accelerates_mixed_dot;
     }},

    // Some Mali drivers count ticks, and say that a tick takes no time.
    // Source: ExecuTorch's QueryPool.cpp.
    {Quirk::NoTimestamps, "no_timestamps",
     [](const Identity& it) { return it.device.limits.timestampPeriod <= 0; }},

    // With them, SwiftShader takes many minutes and gigabytes over a large kernel.
    // Source: tests/shaders/test_matmul.py, on products with a codebook.
    {Quirk::SlowFloatControls, "slow_float_controls",
     [](const Identity& it) { return it.device.vendorID == vendor::kGoogle; }},

    // The loops of one invocation end after 65,535 turns in all, so kernels get loop_check.h.
    // Mesa 22.3 has the limit; 26.1 and 26.2 have none. Versions between get the check too.
    // Source: LP_MAX_TGSI_LOOP_ITERATIONS in Mesa's lp_bld_limits.h;
    // tests/native/test_long_loops.py.
    {Quirk::ShortLoops, "short_loops",
     [](const Identity& it) {
       return it.driver == Id::eMesaLlvmpipe &&
              it.device.driverVersion < VK_MAKE_API_VERSION(0, 26, 1, 0);
     }},

    // Under Mesa's drm-shim a driver compiles kernels and runs nothing, so it sets no marker.
    // Source: tools/counts/gpus.py, which sets this variable.
    {Quirk::RunsNothing, "runs_nothing",
     [](const Identity&) { return std::getenv("VKQ_PRIVATE_DRIVER_RUNS_NOTHING") != nullptr; }},
}};

uint32_t bit_of(Quirk quirk) { return 1U << static_cast<uint32_t>(quirk); }

}  // namespace

Quirks::Quirks(const Identity& identity) {
  for (const Entry& entry : kQuirks) {
    bits_ |= entry.applies(identity) ? bit_of(entry.quirk) : 0;
  }
}

bool Quirks::has(Quirk quirk) const { return (bits_ & bit_of(quirk)) != 0; }

std::string Quirks::names() const {
  std::string found;
  for (const Entry& entry : kQuirks) {
    if (has(entry.quirk)) {
      found += join(found.empty() ? "" : ", ", entry.name);
    }
  }
  return found.empty() ? "none" : found;
}

}  // namespace vkq
