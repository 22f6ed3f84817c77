#include "prepared_call.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "arguments.h"
#include "executor/observer.h"

namespace vkq::runner {
namespace {

// A decoder takes tokens or their embeddings first, [1, n, ...], and their positions last, [n].
bool is_decoder(const std::vector<DeclaredInput>& inputs) {
  if (inputs.size() < 2) {
    return false;
  }
  const Shape& tokens = inputs.front().bound;
  const Shape& positions = inputs.back().bound;
  return inputs.back().type == VKQ_INT64 && positions.size() == 1 && tokens.size() >= 2 &&
         tokens[0] == 1 && tokens[1] == positions[0];
}

void set_inputs(Method& method, const std::vector<Array>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    method.set_input(i, inputs[i]);
  }
}

Array positions_from(int64_t first, int32_t count) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return from_dim_order(VKQ_INT64, {count}, {0}, positions.data());
}

Array first_tokens(Array tokens, int32_t count) {
  tokens.bytes.resize(tokens.bytes.size() / tokens.shape[1] * count);
  tokens.shape[1] = count;
  return tokens;
}

// While it exists, calls are not tuned: only the prepared one is to be.
class TuningPause final : public Observer {
 public:
  TuningPause() { observer() = this; }
  ~TuningPause() override { observer() = nullptr; }
  TuningPause(const TuningPause&) = delete;
  TuningPause& operator=(const TuningPause&) = delete;

  [[nodiscard]] bool pauses_tuning() const override { return true; }
};

}  // namespace

PreparedCall::PreparedCall(ProgramFile& file, Method& method, const CommandLine& line)
    : method_(method),
      inputs_(inputs_for(method.declared_inputs(), line.inputs, line.fill_inputs)) {
  if (line.fill_inputs && is_decoder(method.declared_inputs())) {
    prepare_decoder(file, line);
  }
  set_inputs(method_, inputs_);
}

void PreparedCall::prepare_decoder(ProgramFile& file, const CommandLine& line) {
  const TuningPause pause;
  if (line.inputs.size() < inputs_.size()) {
    inputs_.back() = positions_from(0, inputs_.front().shape.at(1));
  }
  const std::vector<std::string> names = file.method_names();
  const bool has_encoder = std::find(names.begin(), names.end(), "encoder") != names.end();
  if (has_encoder && line.method == "text_decoder" && inputs_.size() == 3) {
    encode_a_source(file);
  }
  fill_cache();
}

void PreparedCall::encode_a_source(ProgramFile& file) {
  encoder_ = file.load("encoder", nullptr);
  set_inputs(*encoder_, inputs_for(encoder_->declared_inputs(), {}, true));
  encoder_->call();
  inputs_[1] = encoder_->output(0);
}

void PreparedCall::fill_cache() {
  int64_t start = 0;
  if (!inputs_.back().bytes.empty()) {
    std::memcpy(&start, inputs_.back().bytes.data(), sizeof(start));
  }
  const Array most_tokens = inputs_for({method_.declared_inputs().front()}, {}, true).front();
  const int64_t piece = std::max(most_tokens.shape[1], 1);
  std::vector<Array> earlier = inputs_;
  for (int64_t first = 0; first < start; first += piece) {
    const auto count = static_cast<int32_t>(std::min(piece, start - first));
    earlier.front() = first_tokens(most_tokens, count);
    earlier.back() = positions_from(first, count);
    set_inputs(method_, earlier);
    run();
  }
}

void PreparedCall::run_for_profile(const CommandLine& line) {
  constexpr int64_t kMaxProfiledCalls = 10;
  for (int64_t i = 0; i < std::clamp<int64_t>(line.repeat, 1, kMaxProfiledCalls); ++i) {
    run();
  }
}

std::vector<std::string> PreparedCall::descriptions() const {
  std::vector<std::string> texts;
  texts.reserve(inputs_.size());
  for (const Array& input : inputs_) {
    texts.push_back(describe(input.type, input.shape));
  }
  return texts;
}

}  // namespace vkq::runner
