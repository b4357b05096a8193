#include "weights/first_weights.h"

#include <algorithm>
#include <set>

#include "compat/old_checkpoint.h"
#include "config/job_origin.h"
#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "io/model_folder.h"
#include "net/adapters.h"
#include "net/field_rules.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "train/weights.h"
#include "weights/model_file.h"
#include "weights/read_model.h"
#include "weights/stored_adapters.h"
#include "weights/weight_rules.h"

namespace singa {
namespace {

/// Loads files over a net's first values, and reports what became of each tensor.
class Loading {
 public:
  Loading(const JobProto& job, const NeuralNet& net, WeightRules rules,
          const NoticeCallback& on_notice)
      : job_(job),
        params_(*net.setup().params),
        trains_(net.options().phase == NetPhase::kTrain),
        rules_(std::move(rules)),
        on_notice_(on_notice),
        wanted_(WeightsOf(params_)),
        old_weights_(params_.whole()) {
    std::set<std::string> factors;  // Of adapters, which no published model has.
    for (const Adapter& adapter : AdaptersOf(net)) factors.insert({adapter.down, adapter.up});
    for (const auto& entry : wanted_) {
      if (!factors.contains(entry.first)) afresh_.push_back(entry.first);
    }
    std::erase_if(wanted_, [&](const auto& entry) { return IsFresh(entry.first); });
  }

  /// A job of SINGA 0.3, which has no `fresh`, may leave out what it goes on to train.
  io::TensorFile Load(std::span<const io::Path> files, bool old_job) && {
    if (files.empty()) return {};
    for (const io::Path& file : files) LoadFile(file, &file == &files.back());
    old_weights_.RequireWhole();
    if (rules_needed_) std::ranges::for_each(rules_.IdleForFiles(), on_notice_);
    if (trains_) std::ranges::for_each(rules_.IdleForNet(), on_notice_);
    std::vector<std::string> missing = afresh_;
    std::erase_if(missing, [&](const std::string& name) {
      return !wanted_.contains(name) || (old_job && trains_ && !IsFrozen(name));
    });
    Require(missing.empty(),
            "{}: no file of weights has {}; add the file that has them, or `rename` them in "
            "weights_conf{}",
            files.back().string(), ListSome(missing),
            trains_ ? ", or list them under its `fresh` to start from new values" : "");
    if (!afresh_.empty())
      on_notice_("not among the loaded weights, and so initialised afresh: " + ListSome(afresh_));
    return std::move(for_others_);
  }

 private:
  bool IsParam(const std::string& name) const { return params_.whole().Find(name) != nullptr; }
  bool IsFrozen(const std::string& name) const {
    const Param& param = *params_.whole().Find(name);
    return !param.trainable() && !param.spec().statistic;
  }
  bool IsFresh(const std::string& name) { return trains_ && IsParam(name) && rules_.IsFresh(name); }

  void LoadFile(const io::Path& file, bool last) {
    const std::string path = file.string();
    const bool old = StepOfOldName(file).has_value();
    io::TensorFile stored = old ? old_weights_.Read(file) : ReadFirstWeights(job_, file, last);
    const size_t count = stored.tensors.size();
    // A model of ours may come from this very job, and so have been renamed before.
    const bool ours = HasJob(stored);
    rules_.Apply(stored, path, [&](const std::string& name) {
      return ours && (IsParam(name) || IsStatisticName(name));
    });
    std::vector<std::string> replaced;
    for (const auto& entry : stored.tensors) {
      if (IsFresh(entry.first)) replaced.push_back(entry.first);
    }
    for (const std::string& name : replaced) stored.tensors.erase(name);

    LoadSummary summary = LoadTensors(stored, path, wanted_);
    std::erase_if(summary.unused,
                  [&](const std::string& name) { return IsStatisticName(name) || IsParam(name); });
    // An old file may hold nothing whole, or nothing that was trained.
    if (summary.loaded.empty() && !(old && summary.unused.empty())) {
      Require(!summary.unused.empty() || count == 0,
              "{}: nothing in it is left to load; see `ignore` and `fresh` in weights_conf", path);
      Fail(
          "{}: no name in it matches a parameter of the net; weights_conf can rename them\n  the "
          "file has {}\n  the net has {}",
          path, ListSome(summary.unused, 4), ListSome(summary.missing, 4));
    }
    if (const Param* bad = FindNonFinite(stored, params_))
      Fail("{}: cannot load \"{}\": it is not finite", path, bad->name());
    const bool fitted = ours && summary.unused.empty();
    rules_needed_ = rules_needed_ || !fitted;

    if (!old && !(fitted && replaced.empty()))
      on_notice_(
          fmt::format("{}: loaded {} of its {} tensors", path, summary.loaded.size(), count));
    if (!replaced.empty())
      on_notice_(fmt::format("{}: skipped, as they are `fresh`: {}", path, ListSome(replaced)));
    if (!summary.unused.empty())
      on_notice_(fmt::format("{}: the net has no use for {}", path, ListSome(summary.unused)));
    for (const std::string& name : summary.loaded) {
      if (!wanted_.at(name).is_whole())
        for_others_.tensors[name] = std::move(stored.tensors.at(name));
    }
    std::erase_if(afresh_, [&](const std::string& name) {
      return std::ranges::binary_search(summary.loaded, name);
    });
  }

  const JobProto& job_;
  const ParamStore& params_;
  const bool trains_;
  WeightRules rules_;
  const NoticeCallback& on_notice_;
  NamedTensors wanted_;
  OldWeights old_weights_;
  std::vector<std::string> afresh_;  // Those that no file has had so far.
  bool rules_needed_ = false;        // Otherwise every file had the net's names.
  io::TensorFile for_others_;
};

}  // namespace

std::vector<io::Path> FirstWeightFiles(const Job& job) {
  std::vector<io::Path> files;
  const LayerProto* const block = FindPretrained(job.proto().neuralnet());
  if (block != nullptr && block->pretrained_conf().has_path())
    files.push_back(ModelPathIn(block->pretrained_conf().path()));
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

io::TensorFile ReadFirstWeights(const JobProto& job, const io::Path& file, bool last) {
  if (io::ModelFolder::IsAt(file) && FindPretrained(job.neuralnet()) == nullptr)
    return io::ModelFolder(file).ReadTensors();
  io::TensorFile model = ReadModel(file);
  if (HasJob(model) && !(last && ContinuesAdapters(job, JobOf(model, file.string()))))
    MergeAdapters(model, file.string());
  return model;
}

io::TensorFile LoadWeightFiles(std::span<const io::Path> files, const NeuralNet& net,
                               const NoticeCallback& on_notice) {
  return Loading(JobProto(), net, {}, on_notice).Load(files, true);
}

io::TensorFile LoadFirstWeights(const Job& job, const NeuralNet& net,
                                const NoticeCallback& on_notice) {
  WeightRules rules(job);
  const std::vector<io::Path> files = FirstWeightFiles(job);
  if (files.empty() && job.proto().has_weights_conf()) {
    on_notice(job.Locate("weights_conf") +
              ": weights_conf has no effect without --weights or checkpoint_path");
  }
  const bool old = std::ranges::any_of(job.proto().checkpoint_path(), [](const std::string& path) {
    return StepOfOldName(path).has_value();
  });
  return Loading(job.proto(), net, std::move(rules), on_notice).Load(files, old);
}

void LoadWeights(io::TensorFile& file, const std::string& source, const NeuralNet& net,
                 const NeuralNet* lender) {
  const NamedTensors values = ValuesOf(*net.setup().params);
  for (const auto& [name, value] : values) {
    const auto stored = file.tensors.find(name);
    const bool adopted = net.setup().params->IsAdopted(name) ||
                         (lender != nullptr && lender->setup().params->IsAdopted(name));
    if (adopted && stored != file.tensors.end() &&
        stored->second.bytes.size() == value.tensor.bytes()) {
      stored->second.shape.assign(value.whole.begin(), value.whole.end());
    }
  }
  const LoadSummary summary = LoadTensors(file, source, values);
  Require(summary.missing.empty(), "{}: it has no values for {}", source,
          ListSome(summary.missing));
}

}  // namespace singa
