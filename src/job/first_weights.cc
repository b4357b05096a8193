#include "job/first_weights.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "job/model_file.h"
#include "job/old_checkpoint.h"
#include "net/field_rules.h"
#include "net/param_store.h"
#include "train/checkpoint.h"
#include "train/weights.h"

namespace singa {
namespace {

std::vector<const LayerProto*> InputsOf(const JobProto& job, LayerType type) {
  std::vector<const LayerProto*> inputs;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (layer.type() == type) inputs.push_back(&layer);
  }
  return inputs;
}

}  // namespace

std::vector<io::Path> FirstWeightFiles(const Job& job) {
  std::vector<io::Path> files;
  for (const std::string& written : job.proto().checkpoint_path()) {
    io::Path path = written;
    if (const std::optional<int64_t> step = StepOfOldName(path); step && !io::Exists(path)) {
      const io::Path ours = ResolvePath(path.parent_path() / fmt::format("step{}", *step),
                                        job.origin().file.parent_path());
      if (io::Exists(ours)) path = ours;
    }
    files.push_back(ModelPathIn(path));
  }
  return files;
}

io::TensorFile LoadWeightFiles(std::span<const io::Path> files, const NeuralNet& net,
                               const NoticeCallback& on_notice) {
  const ParamStore& params = *net.options().params;
  const NamedTensors values = WeightsOf(params);
  NamedTensors fresh = values;
  OldWeights old_weights(params.whole());
  io::TensorFile for_others;
  for (const io::Path& file : files) {
    const std::string path = file.string();
    const bool old = StepOfOldName(file).has_value();
    io::TensorFile stored = old ? old_weights.Read(file) : io::ReadTensors(file);
    LoadSummary summary = LoadTensors(stored, path, values);
    std::erase_if(summary.unused, [&](const std::string& name) {
      return IsStatisticName(name) || params.whole().Find(name) != nullptr;
    });
    // An old file may hold nothing whole, or nothing that was trained.
    Require(!summary.loaded.empty() || (old && summary.unused.empty()),
            "{}: no name in it matches a parameter of the net\n  the file has {}\n  the net has {}",
            path, ListSome(summary.unused, 4), ListSome(summary.missing, 4));
    if (const Param* bad = FindNonFinite(stored, params))
      Fail("{}: cannot load \"{}\": it is not finite", path, bad->name());
    if (!summary.unused.empty())
      on_notice(fmt::format("{}: the net has no use for {}", path, ListSome(summary.unused)));
    for (const std::string& name : summary.loaded) {
      fresh.erase(name);
      if (!values.at(name).is_whole())
        for_others.tensors[name] = std::move(stored.tensors.at(name));
    }
  }
  old_weights.RequireWhole();
  if (fresh.empty() || files.empty()) return for_others;
  std::vector<std::string> names;
  for (const auto& entry : fresh) names.push_back(entry.first);
  on_notice("not among the loaded weights, and so initialised afresh: " + ListSome(names));
  return for_others;
}

void InheritEncodings(const Job& job, const io::Path& checkpoints, DataCatalog& catalog) {
  const std::vector<const LayerProto*> inputs = InputsOf(job.proto(), kTextInput);
  const std::vector<const LayerProto*> tables = InputsOf(job.proto(), kTableInput);
  if (inputs.empty() && tables.empty()) return;
  const auto inherit = [&](const io::TensorFile& file, const io::Path& source) {
    if (!HasJob(file)) return;
    const JobProto stored = JobOf(file, source.string());
    for (const LayerProto* table : InputsOf(stored, kTableInput)) {
      const auto same_task = [&](const LayerProto* own) {
        return own->name() == table->name() &&
               std::ranges::equal(own->table_conf().target(), table->table_conf().target());
      };
      if (std::ranges::any_of(tables, same_task)) catalog.InheritColumns(*table);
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
    return;
  }
  for (const io::Path& path : FirstWeightFiles(job)) {
    if (!StepOfOldName(path)) inherit(io::ReadTensors(path), path);
  }
}

}  // namespace singa
