#include "job/encodings.h"

#include <algorithm>

#include "job/first_weights.h"
#include "job/model_file.h"
#include "job/old_checkpoint.h"
#include "net/passes/passes.h"
#include "train/checkpoint.h"

namespace singa {
namespace {

std::vector<const LayerProto*> InputsOf(const JobProto& job, LayerType type) {
  std::vector<const LayerProto*> inputs;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (layer.type() == type) inputs.push_back(&layer);
  }
  return inputs;
}

/// Whether a table that has yet to be fitted is to be read as one that has been.
bool ReadsAlike(const LayerProto& input, const LayerProto& fitted) {
  const TableProto& own = input.table_conf();
  const TableProto& other = fitted.table_conf();
  return input.name() == fitted.name() && own.feature().empty() &&
         std::ranges::equal(own.target(), other.target()) &&
         std::ranges::equal(own.ignore(), other.ignore()) &&
         std::ranges::equal(own.categorical(), other.categorical());
}

/// Renaming a folder must not give a class another's number in the middle of a run.
void InheritClasses(const JobProto& job, const JobProto& stored, DataCatalog& catalog) {
  const PhaseFilter trains(job.neuralnet(), NetPhase::kTrain);
  const std::vector<const LayerProto*> known = InputsOf(stored, kImageInput);
  for (const LayerProto* input : InputsOf(job, kImageInput)) {
    const auto namesake = std::ranges::find(known, input->name(), &LayerProto::name);
    if (!trains(*input) || namesake == known.end() || !input->store_conf().class_name().empty())
      continue;
    LayerProto heir = *input;
    StoreProto& store = *heir.mutable_store_conf();
    *store.mutable_class_name() = (*namesake)->store_conf().class_name();
    if (store.shape().empty()) *store.mutable_shape() = (*namesake)->store_conf().shape();
    catalog.InheritFit(heir);
  }
}

}  // namespace

void InheritEncodings(const Job& job, const io::Path& checkpoints, DataCatalog& catalog) {
  const std::vector<const LayerProto*> inputs = InputsOf(job.proto(), kTextInput);
  const std::vector<const LayerProto*> tables = InputsOf(job.proto(), kTableInput);
  const bool images = !InputsOf(job.proto(), kImageInput).empty();
  if (inputs.empty() && tables.empty() && !images) return;
  const auto inherit = [&](const io::TensorFile& file, const io::Path& source) {
    if (!HasJob(file)) return;
    const JobProto stored = JobOf(file, source.string());
    for (const LayerProto* table : InputsOf(stored, kTableInput)) {
      const auto succeeds = [&](const LayerProto* own) {
        return PhaseFilter(job.proto().neuralnet(), NetPhase::kTrain)(*own) &&
               ReadsAlike(*own, *table);
      };
      if (PhaseFilter(stored.neuralnet(), NetPhase::kTrain)(*table) &&
          std::ranges::any_of(tables, succeeds))
        catalog.InheritFit(*table);
    }
    const std::vector<const LayerProto*> known = InputsOf(stored, kTextInput);
    for (size_t i = 0; i < inputs.size() && !known.empty(); ++i) {
      const auto namesake = std::ranges::find(known, inputs[i]->name(), &LayerProto::name);
      LayerProto heir = namesake != known.end() ? **namesake : *known.front();
      heir.set_name(inputs[i]->name());
      catalog.InheritVocabulary(heir);
    }
  };
  if (const auto last = CheckpointFolder(checkpoints).LoadNewest([](const std::string&) {})) {
    inherit(last->model, checkpoints);
    if (images) InheritClasses(job.proto(), JobOf(last->model, checkpoints.string()), catalog);
    return;
  }
  if (inputs.empty() && tables.empty()) return;
  for (const io::Path& path : FirstWeightFiles(job)) {
    if (!StepOfOldName(path)) inherit(io::ReadTensors(path), path);
  }
}

}  // namespace singa
