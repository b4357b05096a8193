#include "weights/trained_samples.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <sstream>

#include "config/queries.h"
#include "core/check.h"
#include "data/format.h"
#include "data/table/text_table.h"
#include "io/model_folder.h"
#include "net/input/input_layer.h"
#include "net/layer_state.h"
#include "weights/first_weights.h"
#include "weights/inherit_split.h"

namespace singa {
namespace {

constexpr const char* kTrainedSamplesKey = "singa.trained_samples";
constexpr size_t kMostTrainedSamples = 256;

/// Returns null unless the net has an input of separate samples, which are the same in each epoch.
const InputLayer* InputOfSamples(const NeuralNet& net) {
  for (const Layer* layer : WholeLayersOf(net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input != nullptr && input->dataset() != nullptr && !input->dataset()->info().generated &&
        !data::IsText(input->ToProto()))
      return input;
  }
  return nullptr;
}

/// Counts the samples with the lowest hashes. A text is the same sample with any columns beside it.
std::map<uint64_t, int64_t> CountLowest(const data::Dataset& dataset) {
  const std::string name =
      dataset.info().only_fields ? data::kTokenFields.front() : data::kSamplesName;
  std::map<uint64_t, int64_t> copies;
  for (const uint64_t hash : data::HashFields(dataset, {&name, 1})) {
    if (copies.size() == kMostTrainedSamples && hash > copies.rbegin()->first) continue;
    ++copies[hash];
    if (copies.size() > kMostTrainedSamples) copies.erase(copies.rbegin()->first);
  }
  return copies;
}

}  // namespace

TrainedSamples TrainedSamples::BeforeRunOf(const Job& job) {
  TrainedSamples trained;
  for (const io::Path& path : FirstWeightFiles(job)) {
    if (io::ModelFolder::IsAt(path)) continue;
    if (const auto model = IfReadable([&] { return io::ReadMetadata(path); })) trained.Add(*model);
  }
  return trained;
}

void TrainedSamples::Add(const io::TensorFile& model) {
  if (!model.metadata.contains(kTrainedSamplesKey)) return;
  std::istringstream words(model.metadata.at(kTrainedSamplesKey));
  uint64_t hash = 0;
  for (int64_t copies = 0; words >> std::hex >> hash >> copies;) Add(hash, copies);
}

void TrainedSamples::Add(const NeuralNet& train_net) {
  const InputLayer* const input = InputOfSamples(train_net);
  if (input == nullptr) return;
  for (const auto& [hash, copies] : CountLowest(*input->dataset())) Add(hash, copies);
}

void TrainedSamples::Add(uint64_t hash, int64_t copies) {
  copies_[hash] = std::max(copies_[hash], copies);
  if (copies_.size() > kMostTrainedSamples) copies_.erase(copies_.rbegin()->first);
}

void TrainedSamples::StoreIn(io::TensorFile& model) const {
  std::string text;
  for (const auto& [hash, copies] : copies_) text += fmt::format(" {:x} {:x}", hash, copies);
  if (!text.empty()) model.metadata[kTrainedSamplesKey] = text.substr(1);
}

/// Common samples recur in any data, so only those count that training had once. How many it had
/// twice tells how often even such a one recurs by chance, as in the Good-Turing estimate.
bool TrainedSamples::AreRepeatedIn(const data::Dataset& dataset) const {
  constexpr double kTolerated = 0.1;
  const auto with = [&](int64_t copies) {
    return static_cast<double>(std::ranges::count(copies_ | std::views::values, copies));
  };
  if (with(1) == 0) return false;
  const double by_chance = 2 * with(2) / (with(1) + 2 * with(2));
  double compared = 0;
  double repeated = 0;
  for (const uint64_t hash : CountLowest(dataset) | std::views::keys) {
    if (copies_.size() == kMostTrainedSamples && hash > copies_.rbegin()->first) break;
    const auto known = copies_.find(hash);
    if (known != copies_.end() && known->second > 1) continue;
    ++compared;
    if (known != copies_.end()) ++repeated;
  }
  return repeated > (kTolerated + 2 * by_chance) * compared;
}

void TrainedSamples::RequireNoneHeldOut(const Job& job, const NeuralNet& net) const {
  const InputLayer* const input = empty() ? nullptr : InputOfSamples(net);
  const LayerProto* const written =
      input != nullptr ? TrainingInputFor(job.proto().neuralnet(), input->name()) : nullptr;
  if (written == nullptr || written->store_conf().has_validation_split()) return;
  const bool validates = net.options().phase == NetPhase::kValidation;
  if (validates ? written->store_conf().validation_fraction() == 0
                : !written->store_conf().has_fold())
    return;
  Require(!AreRepeatedIn(*input->dataset()),
          "{}: the job would {} on samples that its first weights have been trained on; {}, or "
          "give new samples, or accept scores that are too good by writing validation_split {{}} "
          "in store_conf",
          input->dataset()->info().source, validates ? "validate" : "test a fold",
          validates ? "split the data as their run did, by the same group, time or columns"
                    : "cross-validate the job that trained them");
}

}  // namespace singa
