#include "job/training.h"

#include <algorithm>

#include "core/check.h"
#include "core/device_choice.h"
#include "data/catalog.h"
#include "job/model_file.h"
#include "job/partition_notices.h"
#include "job/partitioning.h"
#include "job/reading.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "net/param_store.h"
#include "net/user_types.h"
#include "singa/core/allocation_mode.h"
#include "train/update_parts.h"

namespace singa {

namespace {

Precision PrecisionOf(const JobProto& job) {
  switch (job.precision()) {
    case JobProto::kFloat32:
      return Precision::kFloat32;
    case JobProto::kBF16:
      return Precision::kBF16;
    default:
      return Precision::kTF32;
  }
}

std::string Notice(const Job& job, const Layer& layer, const std::string& message) {
  return fmt::format("{}: layer \"{}\": {}", job.Locate(JoinPath("neuralnet", layer.node().origin)),
                     layer.name(), message);
}

void NoteUnreadLayers(const Job& job, const NeuralNet& net, std::vector<std::string>& notices) {
  for (const Layer* layer : WholeLayersOf(net)) {
    if (layer->role() == LayerRole::kNeuron && layer->dstlayers().empty()) {
      notices.push_back(
          Notice(job, *layer, "nothing reads its output, so it has no effect on training"));
    }
  }
}

/// A text's labels are its next tokens, and it has no padding.
void NoteMisreadText(const Job& job, const NeuralNet& net, std::vector<std::string>& notices) {
  const auto is_text = [](const Layer* layer) { return layer->ToProto().type() == kTextInput; };
  for (const Layer* layer : WholeLayersOf(net)) {
    const LayerProto& proto = layer->ToProto();
    const LayerType type = proto.type();
    if (type != kAttention && type != kLSTM && type != kGRU && type != kRNN) continue;
    const Layer* origin = layer;
    while (!origin->srclayers().empty()) origin = origin->srclayers().front();
    const bool looks_ahead = type == kAttention ? !proto.attention_conf().causal()
                                                : proto.recurrent_conf().bidirectional();
    if (looks_ahead && is_text(origin) && origin->num_outputs() > 1) {
      notices.push_back(Notice(job, *layer,
                               "it sees later tokens, which are the labels; attention on a text "
                               "should be causal, and a recurrent layer not bidirectional"));
    }
    if (layer->srclayers().size() > 1 && is_text(layer->srclayers()[1])) {
      notices.push_back(Notice(job, *layer,
                               "it takes token 0 of the text for padding; a kTextInput needs no "
                               "second source"));
    }
  }
}

/// Compares the inputs of two nets in their order.
void NoteOtherScaling(const Job& job, const NeuralNet& train_net, const NeuralNet& net,
                      std::vector<std::string>& notices) {
  const auto scaling = [](const Layer& input) {
    const StoreProto& store = input.ToProto().store_conf();
    return std::tuple(std::vector(store.mean_value().begin(), store.mean_value().end()),
                      std::vector(store.std_value().begin(), store.std_value().end()),
                      store.mean_file(), store.std_file());
  };
  for (size_t i = 0; i < std::min(WholeLayersOf(train_net).size(), WholeLayersOf(net).size());
       ++i) {
    const Layer& trained = *WholeLayersOf(train_net)[i];
    const Layer& input = *WholeLayersOf(net)[i];
    if (trained.role() == LayerRole::kData && input.role() == LayerRole::kData &&
        scaling(trained) != scaling(input)) {
      notices.push_back(
          Notice(job, input,
                 "its mean and std are not those of the training input, so the net will be "
                 "evaluated, and may predict, on other values than it learns from"));
    }
  }
}

std::unique_ptr<Worker> MakeWorker(const AlgProto& alg, const BatchShare& share) {
  if (alg.alg() == kCD) return std::make_unique<CDWorker>(share.group, share.worker);
  if (alg.alg() != kUserAlg) return std::make_unique<BPWorker>(share.group, share.worker);
  return WithinField("train_one_batch", "", [&] {
    return Create<Worker>(alg.user_alg(), alg.user_conf(), {share.group, share.worker}, "user_alg");
  });
}

std::shared_ptr<Device> OpenWithPool(const JobProto& job, DeviceOptions options) {
  if (!job.has_memory_pool()) return Device::Open(options);
  options.name = DeviceChoice::Of(options.name, options.on_notice).Single();
  const MemoryPoolProto& pool = job.memory_pool();
  if (!options.pool && (pool.has_user_type() || pool.has_user_conf() || !pool.has_limit_mib())) {
    options.pool = WithinField("memory_pool", "", [&] {
      return Create<DeviceMemPool>(pool.user_type(), pool.user_conf(),
                                   {.memory = PlainMemoryOf(options.name)});
    });
  }
  if (pool.has_limit_mib()) {
    options.pool = std::make_shared<CachingMemPool>(
        MemoryLimitOf(job), options.pool ? options.pool : PlainMemoryOf(options.name));
  }
  return Device::Open(options);
}

}  // namespace

NetOptions NetOptionsOf(const JobProto& job, NetPhase phase) {
  const bool inspected = job.debug() && phase == NetPhase::kTrain;
  const MicroBatches cut = phase == NetPhase::kTrain ? MicroBatchesOf(job) : MicroBatches();
  return {.phase = phase,
          .seed = job.seed(),
          .batch_size = cut.size,
          .micro_batches = phase == NetPhase::kTrain ? job.updater().accumulate() * cut.count : 1,
          .batches_are_cut = cut.count > 1,
          .fuse = job.optimize().fuse() && !inspected,
          .share_memory = job.optimize().share_memory() && !inspected};
}

std::shared_ptr<Device> OpenDevice(const JobProto& job, DeviceOptions options) {
  if (!options.precision && job.has_precision()) options.precision = PrecisionOf(job);
  options.deterministic = options.deterministic || job.deterministic();
  options.winograd = options.winograd && job.optimize().winograd();
  options.autotune = options.autotune && job.optimize().autotune();
  if (options.name.empty() && !job.gpu().empty()) {
    options.name = WithinField("gpu", "", [&] {
      return DeviceChoice::Of(
                 AllocationMode::MultiGPU({job.gpu().begin(), job.gpu().end()}).ToString(), {})
          .Single();
    });
  }
  return OpenWithPool(job, options);
}

std::shared_ptr<DataCatalog> CatalogOf(const Job& job, const io::Path& checkpoints) {
  auto catalog = std::make_shared<DataCatalog>();
  InheritEncodings(job, checkpoints, *catalog);
  for (const auto& [index, source] : job.feeds()) {
    const LayerProto& input = job.proto().neuralnet().layer(index);
    catalog->Provide(input,
                     data::OpenSource(source, fmt::format("the data fed to \"{}\"", input.name())));
  }
  return catalog;
}

void BlamingLayers(const Job& job, const std::function<void()>& work) {
  try {
    work();
  } catch (const FieldError& error) {
    Fail("{}: {}", job.Locate(JoinPath("neuralnet", error.field())), error.what());
  }
}

void TryPasses(const Job& job, NeuralNet& net) {
  BlamingLayers(job, [&] {
    net.LoadBatch({});
    net.Forward(true);
    net.Backward();
  });
}

bool TryPassesAlone(const Job& job, const NeuralNet& net) {
  NetOptions alone = net.options();
  if (alone.partitioning) alone.share = {};
  alone.partitioning = nullptr;
  alone.params = nullptr;
  alone.reducer = nullptr;
  alone.share.synchronized = false;
  alone.write_outputs = false;
  alone.on_notice = nullptr;
  try {
    TryPasses(job, *job.Locating([&] { return BuildNet(job.proto(), alone); }));
    return true;
  } catch (const OutOfMemoryError&) {
    return false;
  }
}

void NoteData(const NeuralNet& net, std::vector<std::string>& notices) {
  for (const Layer* layer : WholeLayersOf(net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input == nullptr || input->dataset() == nullptr) continue;
    for (const std::string& notice : input->dataset()->info().notices) {
      if (std::ranges::count(notices, notice) == 0) notices.push_back(notice);
    }
  }
}

std::shared_ptr<NeuralNet> BuildNet(const JobProto& job, const NetOptions& options) {
  return WithinField("neuralnet", "",
                     [&] { return std::make_shared<NeuralNet>(job.neuralnet(), options); });
}

Training::Training(const Job& job, const NetOptions& seat, bool evaluate)
    : device(seat.device),
      owned_worker(
          job.Locating([&] { return MakeWorker(job.proto().train_one_batch(), seat.share); })) {
  const JobProto& proto = job.proto();
  job.Locating([&] {
    const auto build = [&](NetPhase phase) {
      NetOptions options = NetOptionsOf(proto, phase);
      const NetOptions& lender = train_net ? train_net->options() : seat;
      options.device = device;
      options.params = lender.params;
      options.write_outputs = seat.write_outputs;
      options.data = lender.data ? lender.data : CatalogOf(job);
      options.partitioning = lender.partitioning;
      if (phase == NetPhase::kTrain) {
        options.share = seat.share;
        options.reducer = seat.reducer;
        options.on_notice = seat.on_notice;
      } else if (options.partitioning) {
        options.share = {.worker = seat.share.worker, .workers = seat.share.workers};
      } else {  // Workers take turns at whole batches, so there may be fewer samples than workers.
        options.share = {.group = seat.share.worker, .groups = seat.share.workers};
      }
      return BuildNet(proto, options);
    };
    train_net = build(NetPhase::kTrain);
    RequireField(
        std::ranges::any_of(WholeLayersOf(*train_net),
                            [](const Layer* layer) { return layer->node().runs_backward; }),
        "neuralnet",
        "there is nothing to train; the training net needs a loss, such as kSoftmaxLoss, "
        "that depends on a parameter which is not frozen");
    worker.Setup(proto, train_net);
    if (evaluate && Evaluates(proto, NetPhase::kValidation)) {
      worker.set_validation_net(validation_net = build(NetPhase::kValidation));
    }
    if (evaluate && Evaluates(proto, NetPhase::kTest)) {
      worker.set_test_net(test_net = build(NetPhase::kTest));
    }
  });
  notices = NoticesOnPartitioning(job, *train_net);
  NoteUnreadLayers(job, *train_net, notices);
  NoteMisreadText(job, *train_net, notices);
  for (const auto& net : {train_net, validation_net, test_net}) {
    if (net) NoteData(*net, notices);
  }
  for (const auto& net : {validation_net, test_net}) {
    if (net) NoteOtherScaling(job, *train_net, *net, notices);
  }
}

int64_t CountTrainable(const NeuralNet& net) {
  int64_t count = 0;
  for (const Param* param : net.options().params->whole().params()) {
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
  const ParamStore& params = *worker.train_net().options().params;
  for (const Param* param : params.whole().params()) {
    Require(!param->trainable() ||
                params.HoldingOf(param->name()).spread.kind != Spread::Kind::kCut ||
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
