#include "executor/executor.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "base/process.h"
#include "executor/boundary.h"
#include "executor/notes.h"
#include "executor/observer.h"
#include "executor/schedule.h"
#include "executor/tuner.h"

namespace vkq {

namespace {

// The host checks arguments before a call starts, and kernels check data before a state is written.
// So a call that is refused for them has changed nothing. After one that is cancelled the device is
// done too, so a reset can be trusted. Call this in a catch block.
bool leaves_states_usable() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.cause() == Cause::BadArgument || failure.cause() == Cause::Cancelled;
  } catch (...) {
    return false;
  }
}

std::shared_ptr<Device> open_device(const Options& options) {
  const DeviceInfo& selected = select_device(options.device);
  free_retired();
  auto device = Device::open(selected);
  watch_for_exit();
  return device;
}

// The staging buffer adds to a load's peak memory, so it is a small share of the weights.
uint64_t staging_bytes(const schema::Plan& plan) {
  constexpr uint64_t kLeastBytes = 512ULL << 10U;
  constexpr uint64_t kMostBytes = 16ULL << 20U;
  uint64_t weights = 0;
  for (const auto* constant : *plan.constants()) {
    weights += constant->size();
  }
  const uint64_t total = std::accumulate(plan.arenas()->begin(), plan.arenas()->end(), weights);
  return std::min(total, std::clamp(weights / 32, kLeastBytes, kMostBytes));
}

}  // namespace

struct Executor::Parts final : Resources {
  Parts(const void* blob, size_t size, const NamedData& data, Options given,
        const SharedStatesFinder& find_shared)
      : plan(blob, size),
        options(std::move(given)),
        device(open_device(options)),
        code(read_kernels(*plan, data)),
        sizes(*plan),
        states(find_shared && has_shared_state(*plan) ? find_shared(plan.checksum()) : nullptr),
        findings(*device, plan, options),
        chooser(device->info(), *plan, findings, options),
        boundary(*device, *plan, memory.arenas),
        commands(*device, options.timeout_ms, options.budget_on(device->info())),
        transfer(*device, commands, staging_bytes(*plan)),
        tuner(
            {*device, plan, options, code, memory, sizes, chooser, findings, commands, transfer}) {}

  Commands& recorded() override { return commands; }

  Plan plan;
  Options options;
  std::shared_ptr<Device> device;
  std::vector<Spirv> code;  // kept only for the tuner
  Sizes sizes;
  Bindable memory;
  States states;
  Findings findings;
  Chooser chooser;
  std::unique_ptr<Schedule> schedule;
  Boundary boundary;
  std::optional<Timestamps> timestamps;
  Commands commands;
  Transfer transfer;
  Tuner tuner;
};

Executor::Executor(const void* blob, size_t size, const NamedData& data, const Options& options,
                   const SharedStatesFinder& find_shared)
    : parts_(new Parts(blob, size, data, options, find_shared)),
      inputs_(plan().inputs()->size()),
      outputs_(plan().outputs()->size()) {
  Parts& parts = *parts_;
  if (options.tune == Tune::Never) {  // otherwise the first call finds out what to compile
    make_schedule();
    parts.code.clear();
  }
  const Placement placement = options.placement();
  parts.memory.constants.load(*parts.device, parts.transfer, plan(), data, placement);
  parts.memory.arenas = parts.states.load(parts.device, parts.transfer, plan(), data, placement);
  parts.transfer.release();
}

std::unique_ptr<Schedule> Executor::compile_reachable() {
  Parts& parts = *parts_;
  const CompileSettings settings{parts.options.pipeline_cache, parts.options.compile_threads,
                                 !parts.options.is_baseline()};
  std::unique_ptr<Schedule> schedule;  // an attempt keeps its pipelines alive for the next
  do {
    schedule =
        std::make_unique<Schedule>(*parts.device, parts.plan, parts.code, parts.chooser.reachable(),
                                   settings, parts.options.placement());
    parts.chooser.give_way(schedule->rejected());
  } while (!schedule->rejected().empty());
  return schedule;
}

void Executor::make_schedule() {
  Parts& parts = *parts_;
  parts.timestamps.reset();
  std::unique_ptr<Schedule> schedule = compile_reachable();
  recorded_expressions_ = schedule->recorded_expressions();
  auto& watched = recorded_expressions_;
  const std::vector<uint32_t> conditions = parts.chooser.conditions();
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
  for (const uint32_t expression : schedule->cost_expressions()) {
    recorded_costs_[expression] = 0;
  }
  parts.schedule = std::move(schedule);
}

Executor::~Executor() = default;

const schema::Plan& Executor::plan() const { return *parts_->plan; }

void Executor::prepare() {
  Sizes& sizes = parts_->sizes;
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
  Parts& parts = *parts_;
  recorded_ = recorded_ && profiled_ == profile;
  profiled_ = profile;
  for (size_t i = 0; i < recorded_expressions_.size(); ++i) {
    const int64_t value = parts.sizes[recorded_expressions_[i]];
    recorded_ = recorded_ && recorded_values_[i] == value;
    recorded_values_[i] = value;
  }
  // A cost may grow with each token while nothing else changes. Only a large change matters.
  const uint64_t cost_step = (parts.commands.budget() / 16) + 1;
  for (auto& [expression, recorded_steps] : recorded_costs_) {
    const uint64_t steps = static_cast<uint64_t>(parts.sizes[expression]) / cost_step;
    recorded_ = recorded_ && recorded_steps == steps;
    recorded_steps = steps;
  }
  if (recorded_) {
    return;
  }
  if (profile && !parts.timestamps) {
    parts.timestamps.emplace(*parts.device, 2 * parts.schedule->launch_count());
  }
  parts.commands.begin();
  if (profile) {
    parts.timestamps->reset(parts.commands);
  }
  parts.boundary.record_inputs(parts.commands, parts.sizes);
  const std::vector<Pick> picks = parts.chooser.picks(parts.sizes);
  parts.schedule->record(parts.commands, picks, parts.sizes, parts.memory,
                         profile ? &*parts.timestamps : nullptr);
  parts.boundary.record_outputs(parts.commands, parts.sizes);
  parts.commands.end();
  recorded_ = true;
  told_observer_ = nullptr;
}

void Executor::tell_choices_if_new() {
  Observer* const watching = observer();
  if (watching == nullptr || watching == told_observer_) {
    return;
  }
  for (const Pick pick : parts_->chooser.picks(parts_->sizes)) {
    watching->took(note_on(plan(), pick));
  }
  told_observer_ = watching;
}

void Executor::run_and_tune() {
  Parts& parts = *parts_;
  recorded_ = false;
  parts.schedule.reset();
  parts.commands.begin();
  parts.boundary.record_inputs(parts.commands, parts.sizes);
  parts.commands.end();
  parts.boundary.write_inputs(inputs_.data(), parts.sizes);
  parts.commands.run();

  parts.tuner.run_and_tune();

  parts.commands.begin();
  parts.boundary.record_outputs(parts.commands, parts.sizes);
  parts.commands.end();
  parts.commands.run();
  parts.boundary.read_outputs(outputs_.data(), parts.sizes);
  make_schedule();
  parts.tuner.release();
  parts.transfer.release();
}

std::unique_lock<std::mutex> Executor::take_states() {
  Parts& parts = *parts_;
  auto held = parts.states.lock();
  parts.states.refuse_if_spoiled();
  parts.commands.finish();
  parts.transfer.discard();
  if (parts.states.needs_reset()) {
    recorded_ = false;
    parts.states.reset(parts.transfer);
  }
  return held;
}

void Executor::reset_states() { const auto held = take_states(); }

std::vector<uint8_t> Executor::read_state(uint32_t index) {
  const auto held = take_states();
  recorded_ = false;
  return read_filled_part(plan(), index, parts_->memory.arenas, parts_->transfer);
}

void Executor::write_state(uint32_t index, const std::vector<uint8_t>& bytes) {
  const auto held = take_states();
  recorded_ = false;
  const schema::State& state = *plan().states()->Get(index);
  parts_->transfer.write(*parts_->memory.arenas[state.arena()], state.offset(), bytes.data(),
                         state.size());
  parts_->transfer.release();
}

void* Executor::place_for_input(const schema::Tensor& tensor, size_t bytes) {
  parts_->commands.finish();  // a call that has timed out may still use that memory
  return parts_->boundary.direct_place(tensor, bytes, true);
}

void* Executor::place_for_output(const schema::Tensor& tensor, size_t bytes) const {
  return parts_->boundary.direct_place(tensor, bytes, false);
}

std::vector<DispatchNote> Executor::dispatch_notes() const {
  std::vector<DispatchNote> notes;
  notes.reserve(dispatch_times_.size());
  for (const DispatchTime& time : dispatch_times_) {
    notes.push_back({time.step, time.choice, plan().steps()->Get(time.step)->node()->str(),
                     std::string(time.kernel), time.start_ns, time.end_ns});
  }
  return notes;
}

void Executor::run(bool profile, const std::atomic<bool>* is_cancelled) {
  const auto called = std::chrono::steady_clock::now();
  Parts& parts = *parts_;
  refuse_forked_child();
  parts.boundary.check_outputs(outputs_.data(), parts.sizes);
  dispatch_times_.clear();
  const auto held = take_states();
  const uint64_t earlier_submissions = parts.commands.submission_count();
  try {
    if (parts.options.tune != Tune::Never && !is_tuning_paused() && parts.tuner.has_work()) {
      run_and_tune();
    } else {
      run_schedule(profile, called, is_cancelled);
    }
  } catch (...) {
    if (parts.commands.submission_count() != earlier_submissions && !leaves_states_usable()) {
      parts.states.spoil();
    }
    throw;
  }
}

void Executor::run_schedule(bool profile, std::chrono::steady_clock::time_point called,
                            const std::atomic<bool>* is_cancelled) {
  Parts& parts = *parts_;
  if (!parts.schedule) {
    make_schedule();
  }
  record_if_changed(profile && parts.device->info().timestamp_bits > 0);
  tell_choices_if_new();
  parts.boundary.write_inputs(inputs_.data(), parts.sizes);
  parts.schedule->before_run(parts.sizes);
  const auto submitted = std::chrono::steady_clock::now();
  parts.commands.run(is_cancelled);
  device_seconds_ =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - submitted).count();
  parts.schedule->after_run();
  parts.boundary.read_outputs(outputs_.data(), parts.sizes);
  if (profiled_) {
    // The two clocks share no origin, so the first dispatch is placed at the submission.
    const std::chrono::nanoseconds offset = submitted - called;
    dispatch_times_ = parts.schedule->times(parts.timestamps->read(), offset.count());
  }
}

}  // namespace vkq
