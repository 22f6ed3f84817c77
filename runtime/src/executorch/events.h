// Hands a profiled call's times to ExecuTorch's event tracer. docs/guides/checking-and-tuning.md
// describes the events.
#pragma once

#include <executorch/runtime/core/event_tracer.h>

#include "executor/executor.h"

namespace vkq {

void log_events(const Executor& executor, et_timestamp_t call_start,
                executorch::runtime::EventTracer& tracer);

}  // namespace vkq
