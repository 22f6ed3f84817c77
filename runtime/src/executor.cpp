#include "executor.h"

#include <algorithm>
#include <chrono>

#include "boundary.h"
#include "schedule.h"

namespace vkq {

namespace {

void initialize(const schema::State& state, const NamedData& data,
                const std::vector<Buffer>& arenas, Uploader& uploader) {
  const auto write = [&](const uint8_t* bytes, size_t size) {
    uploader.write(arenas[state.arena()], state.offset(), bytes, size);
  };
  if (state.initial() == nullptr) {
    write(nullptr, state.size());
  } else {
    data.read(*state.initial(), "state", write);
  }
}

}  // namespace

struct Executor::State {
  State(const void* blob, size_t size, const NamedData& data, const Options& options)
      : plan(blob, size),
        device(Device::open(select_device(options.device))),
        sizes(*plan),
        schedule(*device, *plan, data, options),
        boundary(*device, *plan, arenas),
        commands(*device, options.timeout_ms),
        uploader(*device, commands) {}

  Plan plan;
  std::shared_ptr<Device> device;
  Sizes sizes;
  std::vector<Buffer> arenas;
  Constants constants;
  Schedule schedule;
  Boundary boundary;
  Commands commands;
  Uploader uploader;
};

void Executor::Release::operator()(State* state) const {
  if (state->commands.settle()) {
    delete state;
  }
}

Executor::Executor(const void* blob, size_t size, const NamedData& data, const Options& options)
    : state_(new State(blob, size, data, options)),
      inputs_(plan().inputs()->size()),
      outputs_(plan().outputs()->size()),
      recorded_expressions_(state_->schedule.recorded_expressions()) {
  State& state = *state_;
  const Placement placement = options.staging ? Placement::Device : Placement::Shared;
  state.constants.load(*state.device, state.uploader, plan(), data, placement);
  for (const uint64_t arena_size : *plan().arenas()) {
    state.arenas.emplace_back(*state.device, arena_size, placement);
  }
  for (uint32_t i = 0; plan().states() != nullptr && i < plan().states()->size(); ++i) {
    initialize(*plan().states()->Get(i), data, state.arenas, state.uploader);
  }
  state.uploader.release();

  auto& watched = recorded_expressions_;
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

void Executor::record_if_sizes_changed() {
  State& state = *state_;
  for (size_t i = 0; i < recorded_expressions_.size(); ++i) {
    const int64_t value = state.sizes[recorded_expressions_[i]];
    recorded_ = recorded_ && recorded_values_[i] == value;
    recorded_values_[i] = value;
  }
  if (recorded_) {
    return;
  }
  state.commands.begin();
  state.boundary.record_inputs(state.commands, state.sizes);
  state.schedule.record(state.commands, state.sizes, state.arenas, state.constants);
  state.boundary.record_outputs(state.commands, state.sizes);
  state.commands.end();
  recorded_ = true;
}

void Executor::run() {
  State& state = *state_;
  state.commands.finish();
  record_if_sizes_changed();
  state.boundary.write_inputs(inputs_.data(), state.sizes);
  state.schedule.before_run(state.sizes);
  const auto start = std::chrono::steady_clock::now();
  state.commands.run();
  device_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  state.schedule.after_run();
  state.boundary.read_outputs(outputs_.data(), state.sizes);
}

}  // namespace vkq
