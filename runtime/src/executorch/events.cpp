#include "executorch/events.h"

#include "base/error.h"

namespace vkq {

void log_events(const Executor& executor, et_timestamp_t call_start,
                executorch::runtime::EventTracer& tracer) {
  const et_tick_ratio_t tick = executorch::runtime::pal_ticks_to_ns_multiplier();
  const auto ticks = [&](uint64_t ns) {
    return call_start + (ns * tick.denominator / tick.numerator);
  };
  const std::vector<DispatchTime>& times = executor.dispatch_times();
  // The Inspector takes one event per identifier, and the debug handle map has one per step.
  for (auto first = times.begin(), next = first; first != times.end(); first = next) {
    const std::string_view node = text(executor.plan().steps()->Get(first->step)->node());
    std::string lines;
    for (; next != times.end() && next->step == first->step; ++next) {
      lines += join(node, "\t", next->kernel, "\t", next->choice, "\t",
                    next->start_ns - first->start_ns, "\t", next->end_ns - next->start_ns, "\n");
    }
    tracer.log_profiling_delegate(nullptr, static_cast<int32_t>(first->step),
                                  ticks(first->start_ns), ticks(std::prev(next)->end_ns),
                                  lines.data(), lines.size());
  }
}

}  // namespace vkq
