#include "run/training.h"

#include <algorithm>

#include "cluster/partition_notices.h"
#include "config/job_origin.h"
#include "config/partitioning.h"
#include "config/queries.h"
#include "config/reading.h"
#include "core/check.h"
#include "data/catalog.h"
#include "net/adapters.h"
#include "net/input/input_layer.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/user/user_types.h"
#include "run/best_model.h"
#include "run/calibration.h"
#include "run/net_notices.h"
#include "train/update/update_parts.h"
#include "weights/inherit_fit.h"
#include "weights/model_file.h"

namespace singa {
namespace {

std::unique_ptr<Worker> MakeWorker(const AlgProto& alg, const BatchShare& share) {
  if (alg.alg() == kCD) return std::make_unique<CDWorker>(share.group, share.worker);
  if (alg.alg() != kUserAlg) return std::make_unique<BPWorker>(share.group, share.worker);
  return WithinField("train_one_batch", "", [&] {
    return Create<Worker>(alg.user_alg(), alg.user_conf(), {share.group, share.worker}, "user_alg");
  });
}

}  // namespace

NetSetup NetSetupOf(const JobProto& job, NetPhase phase) {
  const bool inspected = job.debug() && phase == NetPhase::kTrain;
  const MicroBatches cut = phase == NetPhase::kTrain ? MicroBatchesOf(job) : MicroBatches();
  const bool hidden = !inspected && job.train_one_batch().alg() != kUserAlg;
  return {{.phase = phase,
           .seed = job.seed(),
           .batch_size = cut.size,
           .micro_batches = phase == NetPhase::kTrain ? job.updater().accumulate() * cut.count : 1,
           .fuse = job.optimize().fuse() && !inspected,
           .reuse_memory = job.optimize().reuse_memory() && !inspected},
          /*batches_are_cut=*/cut.count > 1,
          /*omits_results=*/hidden,
          /*pack=*/hidden && job.optimize().pack(),
          job.has_lora_conf() ? std::make_shared<const LoraProto>(job.lora_conf()) : nullptr};
}

std::shared_ptr<DataCatalog> CatalogOf(const Job& job, const io::Path& checkpoints,
                                       bool overcommit) {
  auto catalog = std::make_shared<DataCatalog>(overcommit);
  InheritFit(job, checkpoints, *catalog);
  for (const auto& [index, source] : job.feeds()) {
    const LayerProto& input = job.proto().neuralnet().layer(index);
    catalog->Provide(input,
                     data::OpenSource(source, fmt::format("the data fed to \"{}\"", input.name())));
  }
  return catalog;
}

std::shared_ptr<NeuralNet> BuildNet(const JobProto& job, const NetSetup& options) {
  return WithinField("neuralnet", "",
                     [&] { return std::make_shared<NeuralNet>(job.neuralnet(), options); });
}

Training::Training(const Job& job, const NetSetup& setup, bool evaluate)
    : device(setup.device),
      owned_worker(
          Locating(job, [&] { return MakeWorker(job.proto().train_one_batch(), setup.share); })) {
  const JobProto& proto = job.proto();
  Locating(job, [&] {
    const auto build = [&](NetPhase phase) {
      NetSetup options = NetSetupOf(proto, phase);
      const NetSetup& lender = train_net ? train_net->setup() : setup;
      options.device = device;
      options.params = lender.params;
      options.write_outputs = setup.write_outputs;
      options.data = lender.data ? lender.data : CatalogOf(job);
      options.partitioning = lender.partitioning;
      if (phase == NetPhase::kTrain) {
        options.share = setup.share;
        options.shard = setup.shard;
        options.reducer = setup.reducer;
        options.on_notice = setup.on_notice;
      } else if (options.partitioning) {
        options.share = {.worker = setup.share.worker, .workers = setup.share.workers};
      } else {  // Workers take turns at whole batches, so there may be fewer samples than workers.
        options.share = {.group = setup.share.worker, .groups = setup.share.workers};
      }
      return BuildNet(proto, options);
    };
    train_net = build(NetPhase::kTrain);
    RequireSoundAdapters(*train_net);
    RequireField(
        std::ranges::any_of(WholeLayersOf(*train_net),
                            [](const Layer* layer) { return layer->state().runs_backward(); }),
        "neuralnet",
        "there is nothing to train; the training net needs a loss, such as kSoftmaxLoss, "
        "that depends on a parameter which is not frozen");
    worker.Setup(proto, train_net);
    if (evaluate && Evaluates(proto, NetPhase::kValidation)) {
      worker.set_validation_net(validation_net = build(NetPhase::kValidation));
      RequireBestMetric(proto, *validation_net);
      RequireCalibration(proto, *validation_net);
    }
    if (evaluate && Evaluates(proto, NetPhase::kTest)) {
      worker.set_test_net(test_net = build(NetPhase::kTest));
    }
  });
  notices = NoticesOnPartitioning(job, *train_net);
  NoteNets(job, *train_net, {validation_net.get(), test_net.get()}, notices);
}

void Training::CacheFrozenLayers(const JobProto& job) const {
  const size_t bytes = size_t{1 << 20} * job.optimize().frozen_cache_mib();
  const BatchShare& share = train_net->setup().share;
  const int64_t steps = worker.steps().end - worker.steps().first;
  // Each worker computes all the samples once, where it would otherwise compute only its share.
  if (steps * worker.samples_per_step() > train_net->num_samples() * share.workers * share.groups)
    train_net->CacheFrozenLayers(bytes);
  if (validation_net && job.validate_freq() > 0) validation_net->CacheFrozenLayers(bytes);
  if (test_net && job.test_freq() > 0) test_net->CacheFrozenLayers(bytes);
}

int64_t CountTrainable(const NeuralNet& net) {
  int64_t count = 0;
  for (const Param* param : net.setup().params->whole().params()) {
    if (param->trainable()) count += param->shape().elements();
  }
  return count;
}

double CountFlops(const NeuralNet& net) {
  double flops = 0;
  for (const Layer* layer : net.layers()) flops += TrainingFlopsOf(*layer);
  return flops * static_cast<double>(net.options().micro_batches);
}

void RequireFit(const Job& job, const Topology& topology, const Worker& worker) {
  Require(!topology.has_servers() || worker.updater().parts().elementwise(),
          "{}: servers hold slices of the parameters, and {} does not say that it is "
          "elementwise(); use all-reduce",
          job.Locate("updater.user_type"), job.proto().updater().user_type());
  const ParamStore& params = *worker.train_net().setup().params;
  for (const Param* param : params.whole().params()) {
    Require(!param->trainable() ||
                params.ShardingOf(param->name()).sharding.kind != Sharding::Kind::kCut ||
                worker.updater().parts().elementwise(),
            "{}: workers hold parts of \"{}\", and {} does not say that it is elementwise(); write "
            "partition_dim: 0 or -1 for its layer",
            job.Locate("updater.user_type"), param->name(), job.proto().updater().user_type());
  }
}

void RequireLength(const Job& job, const Worker& worker) {
  Require(job.proto().length_case() != JobProto::LENGTH_NOT_SET,
          "{}: the job does not say how long to train; write train_epochs or train_steps",
          job.Locate(""));
  const StepRange& steps = worker.steps();
  Require(steps.first <= steps.end, "{}: training would start at step {}, after its end at step {}",
          job.Locate("step"), steps.first, steps.end);
  Require(steps.end == 0 || worker.updater().learning_rate(steps.end - 1) >= 0,
          "{}: the learning rate would fall below 0 before step {}; raise change_freq",
          job.Locate("updater.learning_rate.linear_conf"), steps.end);
}

}  // namespace singa
