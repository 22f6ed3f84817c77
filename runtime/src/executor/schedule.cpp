#include "executor/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "executor/guards.h"
#include "vulkan/created.h"
#include "vulkan/portions.h"

namespace vkq {
namespace {

// The first status block is the one that dispatches share.
constexpr uint64_t kSharedStatusOffset = 0;
constexpr uint64_t kStatusValues = 2;

bool binds(const schema::Dispatch& dispatch, schema::Memory memory) {
  return std::any_of(dispatch.bindings()->begin(), dispatch.bindings()->end(),
                     [memory](const auto* each) { return each->memory() == memory; });
}

uint64_t parameter_bytes(const schema::Dispatch& dispatch) {
  return aligned(uint64_t{4} * dispatch.parameter_words());
}

}  // namespace

Schedule::Schedule(Device& device, const Plan& plan, const std::vector<Spirv>& code,
                   const std::vector<Pick>& choices, const CompileSettings& settings,
                   Placement placement)
    : device_(device), plan_(*plan) {
  std::vector<PipelineRequest> requests;
  uint64_t status_end = kSharedStatusOffset + kAlignment;
  uint64_t parameters_end = 0;
  for (const Pick pick : choices) {
    const schema::Choice& choice = choice_of(plan_, pick);
    first_launches_[pick] = launches_.size();
    for (const auto* dispatch : *choice.dispatches()) {
      requests.push_back({dispatch,
                          subgroup_size_for(choice, *dispatch, device.info().capabilities),
                          settings.float_controls});
      Launch& launch =
          launches_.emplace_back(Launch{dispatch, pick, {}, {}, {}, parameters_end, {}});
      parameters_end += parameter_bytes(*dispatch);
      if (binds(*dispatch, schema::Memory::SharedStatus)) {
        launch.status_offset = kSharedStatusOffset;
      } else if (binds(*dispatch, schema::Memory::Status)) {
        launch.status_offset = status_end;
        status_end += kAlignment;
      }
      if (loop_check_binding(device, kernel(launch))) {
        launch.loop_check_offset = status_end;
        status_end += kAlignment;
      }
    }
  }
  const std::vector<Compiled> compiled = Pipeline::get_all(device, plan, code, requests, settings);
  for (size_t i = 0; i < launches_.size(); ++i) {
    launches_[i].pipeline = compiled[i].pipeline;
    if (!compiled[i].pipeline) {
      rejected_[launches_[i].pick] = compiled[i].rejection;
    }
  }
  if (rejected_.empty()) {
    mailbox_.emplace(device, status_end, parameters_end, placement);
    allocate_descriptors();
  }
}

std::set<std::shared_ptr<const Pipeline>> Schedule::pipelines() const {
  std::set<std::shared_ptr<const Pipeline>> all;
  for (const Launch& launch : launches_) {
    all.insert(launch.pipeline);
  }
  return all;
}

const schema::Kernel& Schedule::kernel(const Launch& launch) const {
  return *plan_.kernels()->Get(launch.dispatch->kernel());
}

void Schedule::allocate_descriptors() {
  if (launches_.empty()) {
    return;
  }
  uint32_t slots = 0;
  std::vector<vk::DescriptorSetLayout> layouts;
  for (const Launch& launch : launches_) {
    slots += kernel(launch).slots()->size() + (launch.loop_check_offset ? 1 : 0);
    layouts.push_back(launch.pipeline->set_layout());
  }
  const std::array<vk::DescriptorPoolSize, 3> capacity{
      {{vk::DescriptorType::eStorageBuffer, slots},
       {vk::DescriptorType::eUniformBuffer, slots},
       {vk::DescriptorType::eUniformTexelBuffer, slots}}};
  descriptor_pool_ = created(device_.handle().createDescriptorPool(
                                 {{}, static_cast<uint32_t>(launches_.size()), capacity}),
                             "descriptor pool");
  vk::raii::DescriptorSets sets(device_.handle(), {*descriptor_pool_, layouts});
  for (size_t i = 0; i < launches_.size(); ++i) {
    launches_[i].descriptors = sets[i].release();  // the pool owns them
  }
  for (const Launch& launch : launches_) {
    not_null(launch.descriptors, "descriptor set");
  }
}

std::vector<uint32_t> Schedule::recorded_expressions() const {
  std::vector<uint32_t> expressions;
  for (const Launch& launch : launches_) {
    for (const auto* list : {launch.dispatch->push(), launch.dispatch->groups()}) {
      expressions.insert(expressions.end(), list->begin(), list->end());
    }
    for (const auto* binding : *launch.dispatch->bindings()) {
      expressions.insert(expressions.end(), {binding->offset(), binding->size()});
    }
  }
  return expressions;
}

std::vector<uint32_t> Schedule::cost_expressions() const {
  std::vector<uint32_t> expressions(launches_.size());
  std::transform(launches_.begin(), launches_.end(), expressions.begin(),
                 [](const Launch& launch) { return launch.dispatch->cost(); });
  return expressions;
}

void Schedule::record(Commands& commands, const std::vector<Pick>& picks, const Sizes& sizes,
                      const Bindable& memory, Timestamps* timestamps) {
  recorded_.clear();
  texel_views_.clear();
  mailbox_->record_delivery(commands);
  std::vector<Access> accesses;
  std::vector<bool> is_bound(launches_.size());
  for (const Pick pick : picks) {
    const size_t first = first_launches_.at(pick);
    for (size_t i = first; i < first + choice_of(plan_, pick).dispatches()->size(); ++i) {
      const Launch& launch = launches_[i];
      const auto& groups = *launch.dispatch->groups();
      if (std::any_of(groups.begin(), groups.end(), [&](uint32_t n) { return sizes[n] == 0; })) {
        continue;
      }
      accesses.clear();
      for (uint32_t slot = 0; slot < launch.dispatch->bindings()->size(); ++slot) {
        accesses.push_back(locate(launch, slot, sizes, memory));
      }
      if (launch.loop_check_offset) {
        accesses.push_back(mailbox_->status(*launch.loop_check_offset));
      }
      if (!is_bound[i]) {  // a recorded descriptor set must not be written again
        bind(launch, accesses);
        is_bound[i] = true;
      }
      record_launch(commands, launch, sizes, accesses, timestamps);
      recorded_.push_back(&launch);
    }
  }
  mailbox_->record_collection(commands);
}

Access Schedule::locate(const Launch& launch, uint32_t slot, const Sizes& sizes,
                        const Bindable& memory) const {
  using schema::Memory;
  const schema::Binding& binding = *launch.dispatch->bindings()->Get(slot);
  const bool writes = kernel(launch).slots()->Get(slot)->writes();
  if (binding.memory() == Memory::Status || binding.memory() == Memory::SharedStatus) {
    return mailbox_->status(*launch.status_offset);
  }
  if (binding.memory() == Memory::Parameters) {
    return mailbox_->parameters(launch.parameter_offset, parameter_bytes(*launch.dispatch));
  }
  const uint32_t index = binding.index();
  const bool in_arena = binding.memory() == Memory::Arena;
  const uint64_t room =
      in_arena ? plan_.arenas()->Get(index) : aligned(plan_.constants()->Get(index)->size());
  const auto offset = static_cast<uint64_t>(sizes[binding.offset()]);
  const auto size = static_cast<uint64_t>(sizes[binding.size()]);
  if (offset % kAlignment != 0 || offset > room || size == 0 || size > room - offset ||
      size > device_.limits().maxStorageBufferRange) {
    fail(Cause::BadProgram, "binding ", slot, " of the kernel ", text(kernel(launch).name()),
         " lies outside its buffer");
  }
  if (in_arena) {
    return {memory.arenas[index]->handle(), offset, size, writes};
  }
  const Constant& constant = memory.constants[index];
  return {constant.block->handle(), constant.offset + offset, size, false};
}

vk::BufferView Schedule::texel_view(const Access& access, uint32_t width) {
  const uint64_t texel_bytes = uint64_t{4} * width;
  const uint64_t texels = access.size / texel_bytes;
  if (texels == 0 || texels > device_.limits().maxTexelBufferElements) {
    fail(Cause::BadProgram, "a texel buffer has ", texels, " texels, which its guard rules out");
  }
  // Every device has these formats.
  const vk::Format narrow = width == 1 ? vk::Format::eR32Uint : vk::Format::eR32G32Uint;
  const vk::Format format = width == 4 ? vk::Format::eR32G32B32A32Uint : narrow;
  const vk::BufferViewCreateInfo wanted({}, access.buffer, format, access.offset,
                                        texels * texel_bytes);
  return *texel_views_.emplace_back(
      created(device_.handle().createBufferView(wanted), "buffer view"));
}

void Schedule::bind(const Launch& launch, const std::vector<Access>& accesses) {
  const auto& slots = *kernel(launch).slots();
  const schema::Slot for_loop_check(schema::BindingKind::StorageBuffer, true);
  for (uint32_t index = 0; index < accesses.size(); ++index) {
    const schema::Slot& slot = index < slots.size() ? *slots[index] : for_loop_check;
    const Access& access = accesses[index];
    const vk::DescriptorBufferInfo range(access.buffer, access.offset, access.size);
    const uint32_t width = texel_width(slot);
    const vk::BufferView view = width != 0 ? texel_view(access, width) : vk::BufferView();
    // Vulkan reads the range or the view, by the type.
    const vk::WriteDescriptorSet write(launch.descriptors, index, 0, 1, descriptor_type(slot),
                                       nullptr, &range, &view);
    device_.handle().updateDescriptorSets(write, {});
  }
}

void Schedule::record_launch(Commands& commands, const Launch& launch, const Sizes& sizes,
                             const std::vector<Access>& accesses, Timestamps* timestamps) const {
  const schema::Dispatch& dispatch = *launch.dispatch;
  Groups groups{};
  for (uint32_t axis = 0; axis < groups.size(); ++axis) {
    groups[axis] = sizes.word(dispatch.groups()->Get(axis));
    if (groups[axis] > device_.limits().maxComputeWorkGroupCount[axis]) {
      fail(Cause::BadProgram, "the kernel ", text(kernel(launch).name()), " has too many groups");
    }
  }
  std::array<uint32_t, kMaxPushWords> push{};
  std::transform(dispatch.push()->begin(), dispatch.push()->end(), push.begin(),
                 [&](uint32_t expression) { return sizes.word(expression); });

  const auto cost = static_cast<uint64_t>(sizes[dispatch.cost()]);
  const std::vector<Portion> portions = cut_into_portions(groups, cost, commands.budget());
  const vk::PipelineLayout layout = launch.pipeline->layout();
  for (const Portion& portion : portions) {
    const auto& buffer = commands.next(accesses, portion.cost);
    buffer.bindPipeline(vk::PipelineBindPoint::eCompute, launch.pipeline->handle());
    buffer.bindDescriptorSets(vk::PipelineBindPoint::eCompute, layout, 0, launch.descriptors, {});
    if (const uint32_t words = dispatch.push()->size(); words > 0) {
      buffer.pushConstants<uint32_t>(layout, vk::ShaderStageFlagBits::eCompute, 0,
                                     {words, push.data()});
    }
    if (timestamps != nullptr && &portion == &portions.front()) {
      timestamps->mark(buffer);
    }
    if (portions.size() == 1) {
      buffer.dispatch(groups[0], groups[1], groups[2]);
    } else {
      buffer.dispatchBase(portion.base[0], portion.base[1], 0, portion.count[0], 1, 1);
    }
    if (timestamps != nullptr && &portion == &portions.back()) {
      timestamps->mark(buffer);
      commands.barrier();
    }
  }
}

std::vector<DispatchTime> Schedule::times(const std::vector<uint64_t>& marks_ns,
                                          uint64_t offset_ns) const {
  std::vector<DispatchTime> result;
  for (size_t i = 0; i < marks_ns.size() / 2; ++i) {
    const Launch& launch = *recorded_[i];
    result.push_back({launch.pick.step, launch.pick.choice, text(kernel(launch).name()),
                      offset_ns + marks_ns[2 * i], offset_ns + marks_ns[(2 * i) + 1]});
  }
  return result;
}

void Schedule::before_run(const Sizes& sizes) const {
  for (const Launch* launch : recorded_) {
    const auto& parameters = *launch->dispatch->parameters();
    std::transform(parameters.begin(), parameters.end(),
                   mailbox_->parameter_words(launch->parameter_offset),
                   [&](uint32_t expression) { return sizes.word(expression); });
  }
  mailbox_->send();
}

void Schedule::refuse_cut_loops() const {
  for (const Launch* launch : recorded_) {
    if (launch->loop_check_offset && mailbox_->status_word(*launch->loop_check_offset) != 0) {
      fail(Cause::DriverLimit, "this driver, ", device_.info().driver,
           ", ends a thread's loops after 65,535 turns, and the kernel ",
           text(kernel(*launch).name()), " needs more for ",
           text(plan_.steps()->Get(launch->pick.step)->node()),
           ". Use smaller inputs, or lavapipe from Mesa 26.1 or later");
    }
  }
}

void Schedule::after_run() const {
  mailbox_->receive();
  refuse_cut_loops();  // first, since a result that was cut short may cause a fault
  for (const Launch* launch : recorded_) {
    const uint32_t status =
        launch->status_offset ? mailbox_->status_word(*launch->status_offset) : 0;
    if (status > plan_.faults()->size()) {
      fail(Cause::BadProgram, "a kernel reported the unknown fault ", status);
    }
    if (status != 0) {
      std::string message(text(plan_.faults()->Get(status - 1)));
      for (uint64_t i = 1; i <= kStatusValues; ++i) {
        const uint32_t word = mailbox_->status_word(*launch->status_offset + (4 * i));
        fill_next_blank(message, static_cast<int32_t>(word));
      }
      const auto* fatal = plan_.fatal_faults();
      const bool is_fatal =
          fatal != nullptr && std::count(fatal->begin(), fatal->end(), status) > 0;
      fail(is_fatal ? Cause::Device : Cause::BadArgument, message);
    }
  }
}

}  // namespace vkq
