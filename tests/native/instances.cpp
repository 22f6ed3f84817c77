// instances PROGRAM: tries the C API on tests/support/counting.py's program.
//
// forward(x) returns 3x + 1, and adds 1 to a buffer that starts at 5. count(x) returns x plus it.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <optional>
#include <thread>
#include <vkq/vkq.hpp>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

namespace {

using Floats = std::vector<float>;

void expect(bool holds, const char* condition, int line) {
  if (!holds) {
    std::cerr << "line " << line << ": " << condition << "; " << vkq_last_error() << "\n";
    std::abort();
  }
}

bool fails(vkq_status status, const std::string& cause, const std::function<void()>& work) {
  try {
    work();
  } catch (const vkq::Error& error) {
    return error.status() == status && std::string(error.what()).find(cause) != std::string::npos;
  }
  return false;
}

float count(vkq::Instance& instance) {
  instance.input(0, "count").write(Floats{0});
  instance.run("count");
  return instance.output(0, "count").read<float>().at(0);
}

void step(vkq::Instance& instance) {
  instance.input(0).resize({2, 8}).write(Floats(16, 2));
  instance.run();
  EXPECT(instance.output(0).shape() == std::vector<int64_t>({2, 8}));
  EXPECT(instance.output(0).read<float>() == Floats(16, 7));
}

void load_from_memory_and_a_descriptor(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  const std::string padded = "odd" + bytes + "more";
  vkq::Instance from_memory(vkq::Model(padded.data() + 3, bytes.size()));
  step(from_memory);

  const std::string archive = path + ".apk";
  std::ofstream(archive, std::ios::binary) << padded;
  const int descriptor = open(archive.c_str(), O_RDWR);
  const vkq::Model model(descriptor, 3, bytes.size());
  EXPECT(fails(VKQ_BAD_ARGUMENT, "within", [&] { vkq::Model(descriptor, 8, bytes.size()); }));
  EXPECT(fails(VKQ_BAD_FILE, "truncated", [&] { vkq::Model(descriptor, 3, bytes.size() / 2); }));
  EXPECT(fails(VKQ_BAD_FILE, "not a .pte", [&] { vkq::Model(descriptor, 0, bytes.size()); }));
  close(descriptor);
  vkq::Instance from_file(model);
  step(from_file);
  EXPECT(truncate(archive.c_str(), 100) == 0);
  EXPECT(fails(VKQ_BAD_FILE, "truncated since", [&] { from_file.load("count"); }));
  EXPECT(fails(VKQ_BAD_ARGUMENT, "Bad file descriptor", [&] { vkq::Model(-1, 0, 0); }));
  EXPECT(fails(VKQ_BAD_ARGUMENT, "a folder", [&] { vkq::Model("/"); }));
}

void keep_states_apart(const vkq::Model& model) {
  vkq::Instance first(model);
  vkq::Instance second(model);
  const std::vector<uint8_t> unused = first.save();
  step(first);
  const std::vector<uint8_t> saved = first.save();
  vkq::Instance clone = first.clone();
  step(first);
  EXPECT(count(first) == 7 && count(second) == 5 && count(clone) == 6);
  second.restore(saved);
  first.reset();
  clone.restore(unused);
  EXPECT(count(first) == 5 && count(second) == 6 && count(clone) == 5);

  for (size_t i = 0; i < saved.size(); ++i) {
    std::vector<uint8_t> damaged = saved;
    damaged[i] ^= 1U;
    EXPECT(fails(VKQ_BAD_ARGUMENT, "saved state", [&] { first.restore(damaged); }));
    damaged = saved;
    damaged.resize(std::max<size_t>(i, 1));
    EXPECT(fails(VKQ_BAD_ARGUMENT, "saved state", [&] { first.restore(damaged); }));
  }
  EXPECT(count(first) == 5);
}

void work_in_place(const vkq::Model& model, bool is_mapped) {
  vkq::Instance instance(model);
  vkq::Tensor input = instance.input(0).resize({3, 8});
  std::fill_n(input.map<float>(), 24, 1.0F);
  instance.run();
  const float* output = instance.output(0).map<float>();
  EXPECT(Floats(output, output + 24) == Floats(24, 4));
  // Only the device's memory does not keep an input.
  EXPECT(fails(VKQ_BAD_ARGUMENT, "map it before each call", [&] { instance.run(); }) == is_mapped);
  static_cast<void>(input.map<float>());
  EXPECT(fails(VKQ_BAD_ARGUMENT, "no elements",
               [&] { std::ignore = instance.output(0).read<float>(); }));
}

void convert_dim_orders(const vkq::Model& model) {
  vkq::Instance instance(model);
  Floats columns(16);
  columns[1] = 1;  // row 1, column 0
  instance.input(0).resize({2, 8}).set_dim_order({1, 0}).write(columns);
  instance.run();
  EXPECT(instance.output(0).read<float>()[8] == 4);
  instance.output(0).set_dim_order({1, 0});
  instance.run();
  EXPECT(instance.output(0).read<float>()[1] == 4);
}

void cancel_from_another_thread(const vkq::Model& model) {
  vkq::Instance instance(model);
  step(instance);
  const std::vector<uint8_t> saved = instance.save();
  std::atomic<bool> is_done = false;
  std::thread canceller([&] {
    while (!is_done) {
      instance.cancel();
    }
  });
  while (!fails(VKQ_CANCELLED, "cancelled", [&] { instance.run(); })) {
  }
  is_done = true;
  canceller.join();
  EXPECT(fails(VKQ_BAD_ARGUMENT, "reset or restore", [&] { count(instance); }));
  EXPECT(fails(VKQ_BAD_ARGUMENT, "reset or restore", [&] { std::ignore = instance.save(); }));
  instance.restore(saved);
  instance.cancel();  // between calls, it does nothing
  step(instance);
  EXPECT(count(instance) == 7);
}

void refuse_misuse(vkq::Model& model) {
  vkq::Instance instance(model);
  vkq::Tensor input = instance.input(0);
  const auto is_refused = [](const std::string& cause, const std::function<void()>& work) {
    return fails(VKQ_BAD_ARGUMENT, cause, work);
  };
  EXPECT(is_refused("input 0 of forward has no elements", [&] { instance.run(); }));
  EXPECT(std::string(vkq_instance_error(instance.handle())) == vkq_last_error());
  EXPECT(is_refused("the program has: count forward product", [&] { instance.run("other"); }));
  EXPECT(is_refused("no input 1", [&] { instance.input(1); }));
  EXPECT(is_refused("up to [64, 8]", [&] { input.resize({65, 8}); }));
  EXPECT(is_refused("2 dimensions, not 1", [&] { input.resize({8}); }));
  EXPECT(is_refused("2048 bytes, not 4", [&] { input.write(Floats(1)); }));
  EXPECT(std::string(vkq_tensor_error(input.handle())) == vkq_last_error());
  EXPECT(is_refused("dimensions once", [&] { input.set_dim_order({1, 1}); }));
  EXPECT(is_refused("only an input", [&] { instance.output(0).resize({1, 8}); }));
  EXPECT(is_refused("unknown option", [&] { model.set_option("speed", "1"); }));
  input.resize({2, 7}).write(Floats(14));
  EXPECT(is_refused("must be 8", [&] { instance.run(); }));
  EXPECT(vkq_instance_run(nullptr, "forward") == VKQ_BAD_ARGUMENT);
  EXPECT(vkq_instance_run(instance.handle(), nullptr) == VKQ_BAD_ARGUMENT);
  EXPECT(count(instance) == 5);

  vkq_model* missing = nullptr;
  vkq_instance* none = nullptr;
  EXPECT(vkq_model_load("missing.pte", &missing) == VKQ_BAD_ARGUMENT);
  EXPECT(std::string(vkq_model_error(missing)) == "missing.pte: no such file");
  EXPECT(vkq_instance_create(missing, &none) == VKQ_BAD_ARGUMENT && none == nullptr);
  vkq_model_free(missing);
}

}  // namespace

int main(int /*count*/, char** words) {
  load_from_memory_and_a_descriptor(words[1]);
  for (const bool is_mapped : {true, false}) {
    vkq::Model model(words[1]);
    model.set_option("staging", is_mapped ? "0" : "1");
    model.set_option("budget", "1");  // each dispatch is a submission
    keep_states_apart(model);
    work_in_place(model, is_mapped);
    convert_dim_orders(model);
    cancel_from_another_thread(model);
    refuse_misuse(model);
  }
  std::cout << "done\n";
}
