#include "prepared_call.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "executor/observer.h"

namespace vkq::runner {
namespace {

// A decoder takes tokens or their embeddings first, [1, n, ...], and their positions last, [n].
bool is_decoder(const std::vector<et::EValue>& inputs) {
  if (inputs.size() < 2 || !inputs.front().isTensor() || !inputs.back().isTensor()) {
    return false;
  }
  const auto& tokens = inputs.front().toTensor();
  const auto& positions = inputs.back().toTensor();
  return positions.scalar_type() == ScalarType::Long && positions.dim() == 1 && tokens.dim() >= 2 &&
         tokens.size(0) == 1 && tokens.size(1) == positions.size(0);
}

Array positions_from(int64_t first, int32_t count) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return from_dim_order(ScalarType::Long, {count}, {0}, positions.data());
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
  void took(const ChoiceNote& /*note*/) override {}
  void tried(const TrialNote& /*note*/) override {}
  void saved(const std::string& /*path*/) override {}
};

}  // namespace

PreparedCall::PreparedCall(const ProgramFile& file, LoadedMethod& method, const CommandLine& line)
    : method_(method), inputs_(method.declared_inputs(), line.inputs, line.fill_inputs) {
  const std::vector<et::EValue> declared = method.declared_inputs();
  if (!line.fill_inputs || !is_decoder(declared)) {
    return;
  }
  const TuningPause pause;
  const Array most_tokens = to_array(Inputs(declared, {}, true).values().front());
  if (line.inputs.size() < declared.size()) {
    const Array tokens = to_array(inputs_.values().front());
    inputs_.replace(declared.size() - 1, positions_from(0, tokens.shape.at(1)));
  }
  const std::vector<std::string> names = file.method_names();
  const bool has_encoder = std::find(names.begin(), names.end(), "encoder") != names.end();
  if (has_encoder && line.method == "text_decoder" && declared.size() == 3) {
    encode_a_source(file);
  }
  fill_cache(most_tokens);
}

void PreparedCall::encode_a_source(const ProgramFile& file) {
  LoadedMethod& encoder = encoder_.emplace(file, "encoder");
  encoder.call(Inputs(encoder.declared_inputs(), {}, true).values());
  inputs_.replace(1, to_array(encoder.output(0)));
}

void PreparedCall::fill_cache(const Array& most_tokens) {
  const size_t last = inputs_.values().size() - 1;
  const Array tokens = to_array(inputs_.values().front());
  const Array positions = to_array(inputs_.values().back());
  int64_t start = 0;
  if (!positions.bytes.empty()) {
    std::memcpy(&start, positions.bytes.data(), sizeof(start));
  }
  const int64_t piece = std::max(most_tokens.shape[1], 1);
  for (int64_t first = 0; first < start; first += piece) {
    const auto count = static_cast<int32_t>(std::min(piece, start - first));
    inputs_.replace(0, first_tokens(most_tokens, count));
    inputs_.replace(last, positions_from(first, count));
    run();
  }
  inputs_.replace(0, tokens);
  inputs_.replace(last, positions);
}

}  // namespace vkq::runner
