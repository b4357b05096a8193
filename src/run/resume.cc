#include "run/resume.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "io/hub/name.h"
#include "io/prototxt/prototxt.h"
#include "net/net_setup.h"
#include "singa/job.pb.h"
#include "train/exchange/group_exchange.h"
#include "train/weights.h"
#include "train/worker_state.h"
#include "weights/data_digest.h"
#include "weights/model_file.h"
#include "weights/stored_paths.h"

namespace singa {
namespace {

using Differencer = google::protobuf::util::MessageDifferencer;

/// Collects the paths of the fields that differ.
class Differences final : public Differencer::Reporter {
 public:
  using Message = google::protobuf::Message;
  using FieldChain = std::vector<Differencer::SpecificField>;

  void ReportAdded(const Message& /*a*/, const Message& /*b*/, const FieldChain& chain) override {
    Add(chain);
  }
  void ReportDeleted(const Message& /*a*/, const Message& /*b*/, const FieldChain& chain) override {
    Add(chain);
  }
  void ReportModified(const Message& /*a*/, const Message& /*b*/,
                      const FieldChain& chain) override {
    if (chain.back().field->message_type() == nullptr) Add(chain);
  }

  std::vector<std::string> paths;

 private:
  void Add(const FieldChain& chain) {
    std::string path;
    for (const auto& link : chain)
      path = io::FieldPath(path, *link.field, std::max(link.index, link.new_index));
    paths.push_back(path);
  }
};

void Restore(const io::TensorFile& file, const std::string& source, const NamedTensors& tensors,
             const char* what) {
  const auto require = [&](bool fits, const std::string& difference) {
    Require(fits,
            "{}: it was saved by a job with {}: {}\nresume with the run's resolved.conf, or start "
            "a new run from this checkpoint with --weights",
            source, what, difference);
  };
  for (const auto& [name, held] : tensors) {
    const auto stored = file.tensors.find(name);
    require(stored == file.tensors.end() || std::ranges::equal(stored->second.shape, held.whole),
            fmt::format("{} had another shape than {}", name, held.whole));
  }
  LoadSummary summary = LoadTensors(file, source, tensors);
  std::erase_if(summary.unused, IsStatisticName);
  std::erase_if(summary.unused, IsResidualName);
  const bool lacks = !summary.missing.empty();
  require(!lacks && summary.unused.empty(),
          fmt::format("only the {} has {}", lacks ? "job" : "checkpoint",
                      ListSome(lacks ? summary.missing : summary.unused, 3)));
}

/// The model's job without what older formats store in another way, and the digest covers.
JobProto ComparableJobOf(const io::TensorFile& model, const std::string& source) {
  JobProto job = JobOf(model, source);
  StripPaths(job);
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (!layer.has_store_conf()) continue;
    StoreProto& store = *layer.mutable_store_conf();
    store.clear_validation_split();
    store.clear_pixel_range();
    store.clear_channel_order();
    store.clear_mean_file();
    store.clear_std_file();
  }
  return job;
}

/// A checkpoint of format 1 knows only how many samples it had.
bool HasSameData(const Checkpoint& checkpoint, const io::TensorFile& model, const NeuralNet& net) {
  const std::optional<uint64_t> digest = DataDigestIn(checkpoint.model, NetPhase::kTrain);
  return digest ? digest == DataDigestIn(model, NetPhase::kTrain)
                : checkpoint.conditions.starts_with(fmt::format("{} training", net.num_samples()));
}

}  // namespace

std::string ConditionsOf(const NeuralNet& train_net) {
  const BatchShare& share = train_net.setup().share;
  return fmt::format(
      "{} training samples on {}{}{}", train_net.num_samples(),
      train_net.options().device->description(),
      share.workers > 1 ? fmt::format(", for each of {} workers", share.workers) : "",
      share.groups > 1 ? fmt::format(", in each of {} groups", share.groups) : "");
}

bool KeepOrigin(const JobProto& saved, JobProto& job) {
  const LayerProto* const block = FindPretrained(saved.neuralnet());
  const PretrainedProto& known =
      block != nullptr ? block->pretrained_conf() : PretrainedProto::default_instance();
  bool changed = false;
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (!layer.has_pretrained_conf() || layer.pretrained_conf().base() == known.base()) continue;
    PretrainedProto& conf = *layer.mutable_pretrained_conf();
    known.has_base() && conf.has_base() ? conf.set_base(known.base()) : conf.clear_base();
    if (io::IsHubName(known.path())) conf.set_path(known.path());
    changed = true;
  }
  return changed;
}

void Resume(const Checkpoint& checkpoint, const std::string& source, const io::TensorFile& model,
            Training& training, const NoticeCallback& on_notice) {
  Worker& worker = training.worker;
  worker.state().Restore(checkpoint.position);
  Require(checkpoint.position.step <= worker.steps().end,
          "{}: the run is past step {}, where the job ends; raise train_steps or train_epochs",
          source, worker.steps().end);
  Differences differences;
  {
    Differencer differencer;
    differencer.ReportDifferencesTo(&differences);
    differencer.Compare(ComparableJobOf(checkpoint.model, source), ComparableJobOf(model, source));
  }
  for (const std::string& path : differences.paths) {
    Require(path.find("text_conf.vocab") == std::string::npos,
            "{}: it was saved with another vocabulary; resume with the run's text, or start a new "
            "run from this checkpoint with --weights",
            source);
  }
  const ParamStore& params = *training.train_net->setup().params;
  Restore(checkpoint.model, source, ValuesOf(params), "other layers");
  Restore(checkpoint.updater, source, StateOf(worker.updater().parts(), params), "another updater");
  if (!HasSameData(checkpoint, model, *training.train_net)) {
    Require(worker.state().job.resume_on_changed_data(),
            "{}: the training data has changed since it was saved; restore the data, or start a "
            "new run from it with --weights and another --out, or go on with --set "
            "resume_on_changed_data=true",
            source);
    on_notice(fmt::format("the training data has changed since {}", source));
  }
  if (const std::string now = ConditionsOf(*training.train_net); now != checkpoint.conditions) {
    on_notice(fmt::format("{} was saved with {}, and the run goes on with {}", source,
                          checkpoint.conditions, now));
  }
  if (!differences.paths.empty()) {
    on_notice(
        fmt::format("the job has changed since {}, in {}", source, ListSome(differences.paths)));
  }
}

}  // namespace singa
