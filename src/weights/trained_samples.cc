#include "weights/trained_samples.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "data/format.h"
#include "data/table/text_table.h"
#include "net/input/input_layer.h"
#include "net/layer_state.h"

namespace singa {
namespace {

constexpr const char* kTrainedSamplesKey = "singa.trained_samples";
constexpr size_t kMostTrainedSamples = 256;

/// A text stays the same sample with other columns beside it.
std::vector<uint64_t> HashSamples(const data::Dataset& dataset) {
  const std::string name =
      dataset.info().only_fields ? data::kTokenFields.front() : data::kSamplesName;
  return data::HashFields(dataset, {&name, 1});
}

}  // namespace

void StoreTrainedSamples(const NeuralNet& train_net, io::TensorFile& model) {
  for (const Layer* layer : WholeLayersOf(train_net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input == nullptr || input->dataset() == nullptr || input->dataset()->info().generated)
      continue;
    if (const LayerProto proto = input->ToProto();
        !data::IsTable(proto) && !data::ReadsImageFiles(proto))
      continue;
    std::set<uint64_t> lowest;
    for (const uint64_t hash : HashSamples(*input->dataset())) {
      if (lowest.size() == kMostTrainedSamples && hash >= *lowest.rbegin()) continue;
      lowest.insert(hash);
      if (lowest.size() > kMostTrainedSamples) lowest.erase(*lowest.rbegin());
    }
    model.metadata[kTrainedSamplesKey] = fmt::format("{:x}", fmt::join(lowest, " "));
    return;
  }
}

bool RepeatsTrainedSamples(const data::Dataset& dataset, const io::TensorFile& model) {
  if (!model.metadata.contains(kTrainedSamplesKey)) return false;
  std::set<uint64_t> lowest;
  std::istringstream words(model.metadata.at(kTrainedSamplesKey));
  for (uint64_t hash = 0; words >> std::hex >> hash;) lowest.insert(hash);
  // Of a higher hash, the model cannot say whether it has had that sample.
  const uint64_t highest = lowest.size() < kMostTrainedSamples ? UINT64_MAX : *lowest.rbegin();
  std::vector<uint64_t> known = HashSamples(dataset);
  std::erase_if(known, [&](uint64_t hash) { return hash > highest; });
  return 10 * std::ranges::count_if(known, [&](uint64_t hash) { return lowest.contains(hash); }) >
         std::ssize(known);
}

}  // namespace singa
