#include "executor/findings.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace vkq {
namespace {

// One finding in the file.
struct Record {
  uint64_t plan_checksum;
  uint32_t step;
  uint32_t fastest;
  ChoiceSet holding;
  ChoiceSet dropped;
};

// The pipeline cache's, or else vkq's folder among the user's caches, if there is a user.
std::string findings_folder(const Options& options) {
  if (!options.pipeline_cache.empty()) {
    return options.pipeline_cache;
  }
  for (const auto& [variable, folder] :
       {std::pair("XDG_CACHE_HOME", "/vkq"), std::pair("HOME", "/.cache/vkq")}) {
    const char* parent = std::getenv(variable);
    if (parent != nullptr && *parent != '\0') {
      return join(parent, folder);
    }
  }
  return "";
}

bool belongs_to(const Plan& plan, const Record& record) {
  return record.plan_checksum == plan.checksum() && record.step < plan->steps()->size() &&
         record.fastest < plan->steps()->Get(record.step)->choices()->size() &&
         contains(record.holding, record.fastest);
}

// Returns none if any record is another plan's.
std::map<Situation, Finding> decode_findings(const Plan& plan, const std::vector<uint8_t>& bytes) {
  std::map<Situation, Finding> findings;
  for (size_t at = 0; at + sizeof(Record) <= bytes.size(); at += sizeof(Record)) {
    Record record{};
    std::memcpy(&record, &bytes[at], sizeof(record));
    if (!belongs_to(plan, record)) {
      return {};
    }
    findings[{record.step, record.holding}] = {record.fastest, record.dropped};
  }
  return findings;
}

std::vector<uint8_t> encode_findings(const Plan& plan,
                                     const std::map<Situation, Finding>& findings) {
  std::vector<Record> records;
  records.reserve(findings.size());
  for (const auto& [situation, finding] : findings) {
    records.push_back(
        {plan.checksum(), situation.first, finding.fastest, situation.second, finding.dropped});
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(records.data());
  return {bytes, bytes + (records.size() * sizeof(Record))};
}

}  // namespace

Situation situation_of(const schema::Plan& plan, uint32_t step, const Sizes& sizes) {
  const auto& choices = *plan.steps()->Get(step)->choices();
  ChoiceSet holding = 0;
  for (uint32_t i = 0; i < std::min(choices.size(), kMaxTunedChoices); ++i) {
    holding |= sizes[choices[i]->condition()] != 0 ? ChoiceSet{1} << i : 0;
  }
  return {step, holding};
}

Findings::Findings(const Device& device, const Plan& plan, const Options& options) : plan_(plan) {
  const std::string folder = findings_folder(options);
  if (folder.empty() || options.is_baseline()) {
    return;
  }
  findings_ = decode_findings(plan, file_.emplace(device, folder, plan.checksum(), ".tune").read());
}

ChoiceSet Findings::dropped(uint32_t step) const {
  ChoiceSet all_dropped = 0;
  const auto end = findings_.lower_bound({step + 1, 0});
  for (auto each = findings_.lower_bound({step, 0}); each != end; ++each) {
    all_dropped |= each->second.dropped;
  }
  return all_dropped;
}

void Findings::set(Situation situation, Finding finding) {
  unsaved_.emplace(situation, findings_[situation].dropped);
  findings_[situation] = finding;
}

std::string Findings::save() {
  if (!file_) {
    return "";
  }
  const FolderLock turn = file_->lock();
  std::map<Situation, Finding> merged = decode_findings(plan_, file_->read());
  for (const auto& [situation, dropped_before] : unsaved_) {
    // Another tuner may have found a choice wrong on its own data, which this one did not see.
    const ChoiceSet dropped_by_others = merged[situation].dropped & ~dropped_before;
    merged[situation] = findings_[situation];
    merged[situation].dropped |= dropped_by_others;
  }
  merged.insert(findings_.begin(), findings_.end());  // if the file has been deleted
  if (!file_->write(encode_findings(plan_, merged))) {
    return "";
  }
  unsaved_.clear();
  return file_->path().string();
}

}  // namespace vkq
