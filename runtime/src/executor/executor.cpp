#include "executor/executor.h"

#include <algorithm>
#include <chrono>
#include <optional>

#include "executor/boundary.h"
#include "executor/notes.h"
#include "executor/schedule.h"
#include "executor/tuner.h"

namespace vkq {

namespace {

void initialize(const schema::State& state, const NamedData& data,
                const std::vector<Buffer>& arenas, Transfer& transfer) {
  const auto write = [&](const uint8_t* bytes, size_t size) {
    transfer.write(arenas[state.arena()], state.offset(), bytes, size);
  };
  if (state.initial() == nullptr) {
    write(nullptr, state.size());
  } else {
    data.read(*state.initial(), "state", write);
  }
}

std::shared_ptr<Device> open_device(const Options& options) {
  free_retired();
  auto device = Device::open(select_device(options.device));
  watch_for_exit();
  return device;
}

}  // namespace

struct Executor::State final : Resources {
  State(const void* blob, size_t size, const NamedData& data, Options given)
      : plan(blob, size),
        options(std::move(given)),
        device(open_device(options)),
        code(read_kernels(*plan, data)),
        sizes(*plan),
        findings(*device, plan, options),
        chooser(device->info(), *plan, findings, options),
        boundary(*device, *plan, memory.arenas),
        commands(*device, options.timeout_ms),
        transfer(*device, commands),
        tuner(
            {*device, plan, options, code, memory, sizes, chooser, findings, commands, transfer}) {}

  Commands& recorded() override { return commands; }

  Plan plan;
  Options options;
  std::shared_ptr<Device> device;
  std::vector<Spirv> code;  // kept only for the tuner
  Sizes sizes;
  Bindable memory;
  Findings findings;
  Chooser chooser;
  std::unique_ptr<Schedule> schedule;
  Boundary boundary;
  std::optional<Timestamps> timestamps;
  Commands commands;
  Transfer transfer;
  Tuner tuner;
};

Executor::Executor(const void* blob, size_t size, const NamedData& data, const Options& options)
    : state_(new State(blob, size, data, options)),
      inputs_(plan().inputs()->size()),
      outputs_(plan().outputs()->size()) {
  State& state = *state_;
  if (options.tune == Tune::Never) {  // otherwise the first call finds out what to compile
    make_schedule();
    state.code.clear();
  }
  const Placement placement = options.staging ? Placement::Device : Placement::Shared;
  state.memory.constants.load(*state.device, state.transfer, plan(), data, placement);
  for (const uint64_t arena_size : *plan().arenas()) {
    state.memory.arenas.emplace_back(*state.device, arena_size, placement);
  }
  for (uint32_t i = 0; plan().states() != nullptr && i < plan().states()->size(); ++i) {
    initialize(*plan().states()->Get(i), data, state.memory.arenas, state.transfer);
  }
  state.transfer.release();
}

void Executor::make_schedule() {
  State& state = *state_;
  state.timestamps.reset();
  auto schedule =
      std::make_unique<Schedule>(*state.device, state.plan, state.code, state.chooser.reachable(),
                                 state.options.pipeline_cache);
  recorded_expressions_ = schedule->recorded_expressions();
  auto& watched = recorded_expressions_;
  const std::vector<uint32_t> conditions = state.chooser.conditions();
  watched.insert(watched.end(), conditions.begin(), conditions.end());
  for (const auto* arguments : {plan().inputs(), plan().outputs()}) {
    for (const auto* argument : *arguments) {
      if (const schema::Tensor* tensor = argument->tensor()) {
        watched.insert(watched.end(), tensor->shape()->begin(), tensor->shape()->end());
      }
    }
  }
  std::sort(watched.begin(), watched.end());
  watched.erase(std::unique(watched.begin(), watched.end()), watched.end());
  recorded_values_.resize(watched.size());
  state.schedule = std::move(schedule);
}

Executor::~Executor() = default;

const schema::Plan& Executor::plan() const { return *state_->plan; }

void Executor::prepare() {
  Sizes& sizes = state_->sizes;
  sizes.update(inputs_.data());
  for (uint32_t i = 0; i < outputs_.size(); ++i) {
    const schema::Argument& declared = *plan().outputs()->Get(i);
    if (const schema::Tensor* tensor = declared.tensor()) {
      outputs_[i].bytes = sizes.element_count(*tensor) * tensor->element_size();
      std::transform(tensor->shape()->begin(), tensor->shape()->end(), outputs_[i].shape.begin(),
                     [&](uint32_t expression) { return sizes[expression]; });
    } else {
      outputs_[i].integer = sizes[declared.integer()];
    }
  }
}

void Executor::record_if_changed(bool profile) {
  State& state = *state_;
  recorded_ = recorded_ && profiled_ == profile;
  profiled_ = profile;
  for (size_t i = 0; i < recorded_expressions_.size(); ++i) {
    const int64_t value = state.sizes[recorded_expressions_[i]];
    recorded_ = recorded_ && recorded_values_[i] == value;
    recorded_values_[i] = value;
  }
  if (recorded_) {
    return;
  }
  if (profile && !state.timestamps) {
    state.timestamps.emplace(*state.device, 2 * state.schedule->launch_count());
  }
  state.commands.begin();
  if (profile) {
    state.timestamps->reset(state.commands);
  }
  state.boundary.record_inputs(state.commands, state.sizes);
  const std::vector<Pick> picks = state.chooser.picks(state.sizes);
  state.schedule->record(state.commands, picks, state.sizes, state.memory,
                         profile ? &*state.timestamps : nullptr);
  state.boundary.record_outputs(state.commands, state.sizes);
  state.commands.end();
  recorded_ = true;
  if (Observer* const watching = observer()) {
    for (const Pick pick : picks) {
      watching->took(note_on(plan(), pick));
    }
  }
}

void Executor::run_and_tune() {
  State& state = *state_;
  recorded_ = false;
  state.schedule.reset();
  state.commands.begin();
  state.boundary.record_inputs(state.commands, state.sizes);
  state.commands.end();
  state.boundary.write_inputs(inputs_.data(), state.sizes);
  state.commands.run();

  state.tuner.run_and_tune();

  state.commands.begin();
  state.boundary.record_outputs(state.commands, state.sizes);
  state.commands.end();
  state.commands.run();
  state.boundary.read_outputs(outputs_.data(), state.sizes);
  make_schedule();
  state.tuner.release();
  state.transfer.release();
}

void Executor::run(bool profile) {
  using Clock = std::chrono::steady_clock;
  const auto called = Clock::now();
  State& state = *state_;
  dispatch_times_.clear();
  state.commands.finish();
  if (state.options.tune != Tune::Never && state.tuner.has_work()) {
    run_and_tune();
    return;
  }
  if (!state.schedule) {
    make_schedule();
  }
  record_if_changed(profile && state.device->info().timestamp_bits > 0);
  state.boundary.write_inputs(inputs_.data(), state.sizes);
  state.schedule->before_run(state.sizes);
  const auto submitted = Clock::now();
  state.commands.run();
  device_seconds_ = std::chrono::duration<double>(Clock::now() - submitted).count();
  state.schedule->after_run();
  state.boundary.read_outputs(outputs_.data(), state.sizes);
  if (profiled_) {
    // The two clocks share no origin, so the first dispatch is placed at the submission.
    const std::chrono::nanoseconds offset = submitted - called;
    dispatch_times_ = state.schedule->times(state.timestamps->read(), offset.count());
  }
}

}  // namespace vkq
