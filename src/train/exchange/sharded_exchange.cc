#include "train/exchange/sharded_exchange.h"

#include "comm/faults.h"
#include "io/log.h"
#include "net/shard/gather_window.h"
#include "train/checkpoint.h"
#include "train/checkpoint_shards.h"
#include "train/exchange/all_reduce.h"
#include "train/exchange/host_transport.h"

namespace singa {
namespace {

/// What both levels have in common: a transport, and how they save.
class ShardedExchange : public GroupExchange {
 public:
  Wishes Agree(int64_t /*step*/, Wishes own) override { return AgreeByVote(context().group, own); }
  bool recordable() const override { return !through_host_; }

  void FinishStep(int64_t step) override {
    GroupExchange::FinishStep(step);
    gathered_ = {};
    has_values_ = false;
  }

  void Gather(int64_t step) override { saving_ = step; }
  void Finish(int64_t /*step*/) override { transport().FinishSums(); }

  void GatherParts(bool with_state) override {
    transport().FinishSums();
    if (has_values_ && !with_state) return;
    comm::Collective& group = context().group.layers();
    NamedTensors trained;
    NamedTensors frozen;
    for (auto& [name, held] : ValuesOf(context().params)) {
      if (held.piece) (context().params.Find(name)->trainable() ? trained : frozen)[name] = held;
    }
    if (!std::exchange(has_frozen_, true)) GatherTensors(group, frozen, context().folder, frozen_);
    gathered_ = frozen_;
    has_values_ = true;
    if (with_state) {
      const NamedTensors state = StateOf(context().updater, context().params);
      if (TryWriteShards(trained, state)) return;
      trained.insert(state.begin(), state.end());
    }
    GatherTensors(group, trained, context().folder, gathered_);
  }

  const io::TensorFile& gathered() const override { return gathered_; }

 protected:
  explicit ShardedExchange(const Context& given) : GroupExchange(given) {
    if (given.group.device_reducer() == nullptr) through_host_.emplace(given.group.gradients());
  }

  ops::ShardTransport& transport() {
    if (through_host_) return *through_host_;
    return *context().group.device_reducer();
  }

  /// Null over the devices' own interconnect.
  HostTransport* host_transport() { return through_host_ ? &*through_host_ : nullptr; }

 private:
  /// Returns false if some worker is on a machine that does not see the run folder.
  bool TryWriteShards(const NamedTensors& values, const NamedTensors& state) {
    comm::Collective& group = context().group.layers();
    const io::Path staged =
        CheckpointFolder(context().folder / "checkpoint").StagingPathOf(saving_);
    if (!MakeSharedFolder(group, staged)) {
      io::Log(io::Severity::kInfo,
              "not all see the run folder, so worker 0.0 saves the others' shards");
      return false;
    }
    const auto write = [&](const char* file, const NamedTensors& tensors, const char* point) {
      if (tensors.empty()) return;
      group.monitor().faults().Reach(context().worker, point, saving_);
      gathered_.metadata[file] = WriteShard(group, tensors, staged / file);
    };
    try {
      write(CheckpointFolder::kModel, values, "model_shard");
      write(CheckpointFolder::kUpdater, state, "updater_shard");
    } catch (const Error&) {
      // A full disk gets its space back. The others remove their own, as they may still be writing.
      for (const char* file : {CheckpointFolder::kModel, CheckpointFolder::kUpdater})
        RemoveShard(group.rank(), staged / file);
      throw;
    }
    io::Log(io::Severity::kInfo,
            fmt::format("{} has written its shards of step {}", group.name(), saving_));
    if (group.rank() > 0 || values.empty()) return true;
    io::TensorFile model;
    LeaveToShards(gathered_.metadata.at(CheckpointFolder::kModel), model);
    JoinShards(model, staged / CheckpointFolder::kModel);
    gathered_.tensors.merge(model.tensors);
    return true;
  }

  std::optional<HostTransport> through_host_;
  int64_t saving_ = 0;
  io::TensorFile frozen_, gathered_;  // Only the first worker's have tensors.
  bool has_frozen_ = false;
  bool has_values_ = false;
};

/// A unit's gradients leave as soon as they are whole, while backward goes on. Through the host,
/// its new values arrive while the next forward pass is on its way to them. A recorded step cannot
/// leave that to the next.
class StateSharding final : public ShardedExchange {
 public:
  explicit StateSharding(const Context& given)
      : ShardedExchange(given),
        shards_(*given.params.shards()),
        unfinished_(shards_.units().size()) {}

  void BeginStep(int64_t step) override {
    for (size_t i = 0; i < unfinished_.size(); ++i)
      unfinished_[i] = std::ssize(shards_.units()[i].params);
    left_ = unfinished_.size();
    context().updater.BeginStep(step);
  }

  void Update(Param& param, int64_t /*step*/) override {
    if (!shards_.Has(param)) return;
    --unfinished_[shards_.UnitOf(param)];
    // All the workers must start them in one order.
    while (left_ > 0 && unfinished_[left_ - 1] <= 0) StartNext();
  }

  void ApplyUpdates(const Tensor& halt) override {
    while (left_ > 0) StartNext();
    transport().FinishSums();
    context().updater.Apply(halt);
    for (const ParamShards::Unit& unit : shards_.units())
      transport().StartAllGather(unit.own_values, unit.values);
    if (host_transport() == nullptr || !context().collects) transport().FinishSums();
  }

  void Collect(Param& param, int64_t /*step*/) override {
    if (host_transport() != nullptr && shards_.Has(param))
      host_transport()->FinishAllBut(shards_.units().size() - 1 - shards_.UnitOf(param));
  }

 private:
  void StartNext() { transport().StartReduceScatter(shards_.units()[--left_].grads); }

  const ParamShards& shards_;
  std::vector<int64_t> unfinished_;  // How many parameters of each unit, in this step.
  size_t left_ = 0;                  // The units that have not left.
};

/// The nets' passes move the shards themselves.
class FullSharding final : public ShardedExchange {
 public:
  explicit FullSharding(const Context& given)
      : ShardedExchange(given), window_(*given.params.window()) {
    window_.set_transport(&transport());
  }
  FullSharding(const FullSharding&) = delete;
  FullSharding& operator=(const FullSharding&) = delete;
  ~FullSharding() override { window_.set_transport(nullptr); }

  void BeginStep(int64_t step) override {
    window_.BeginStep();
    context().updater.BeginStep(step);
  }

  void ApplyUpdates(const Tensor& halt) override {
    window_.EndStep();
    context().updater.Apply(halt);
  }

 private:
  GatherWindow& window_;
};

}  // namespace

std::unique_ptr<ParamExchange> MakeShardedExchange(const GroupExchange::Context& context) {
  if (context.params.window() != nullptr) return std::make_unique<FullSharding>(context);
  return std::make_unique<StateSharding>(context);
}

}  // namespace singa
