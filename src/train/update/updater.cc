#include "singa/train/updater.h"

#include "core/check.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "ops/kernels/elementwise.h"
#include "ops/runtime/reducer.h"
#include "singa/ops/ops.h"
#include "train/update/update_parts.h"
#include "train/update/update_recipe.h"
#include "train/weights.h"

namespace singa {

struct Updater::State final : UpdateParts {
  UpdateRecipe recipe;
  std::shared_ptr<ParamStore> params;
  ops::Reducer* reducer;
  int workers;
  /// A run of the values that this worker updates in one go.
  struct Part {
    std::unique_ptr<ops::UpdatePlan> plan;
    Tensor values, grads;
    std::vector<Tensor> slots = {};
  };
  std::vector<Part> parts;
  std::vector<Tensor> flat_slots;
  Tensor clock, squared_norm, term, zero;

  State(const UpdaterProto& proto, const NetSetup& options, const StepRange& steps)
      : recipe(proto, steps),
        params(options.params),
        reducer(options.reducer),
        workers(options.share.workers),
        clock(Tensor::Empty({sizeof(ops::UpdateClock)}, options.device, DType::kUInt8)),
        squared_norm(Full({1}, 0, options.device)),
        term(Full({1}, 0, options.device)),
        zero(Full({1}, 0, options.device)) {
    const ParamShards* const shards = params->shards();
    const int64_t size = shards != nullptr ? shards->own_size() : params->trainable_values().size();
    for (size_t i = 0; i < recipe.slot_names().size(); ++i)
      flat_slots.push_back(Full({size}, 0, options.device));
    shards != nullptr ? PlanShards(*shards, options.device) : PlanWhole(options.device);
  }

  void PlanShards(const ParamShards& shards, const std::shared_ptr<Device>& device) {
    for (const ParamShards::Unit& unit : shards.units()) {
      if (!unit.trainable) continue;
      std::vector<ops::UpdateSegment> own;
      for (const Param* param : unit.params) {
        const Interval place = shards.PlaceInPart(*param);
        if (place.size() > 0) own.push_back(SegmentOf(*param, place.begin, place.size()));
      }
      if (own.empty()) continue;
      parts.push_back({recipe.Plan(device, own), unit.own_values, unit.own_grads});
      for (const Tensor& flat : flat_slots) parts.back().slots.push_back(shards.PartIn(flat, unit));
    }
  }

  void PlanWhole(const std::shared_ptr<Device>& device) {
    std::vector<const Param*> trained;
    std::vector<ops::UpdateSegment> param_segments;
    std::vector<const ops::UsedRows*> used_rows;
    for (const Param* param : params->params()) {
      if (!param->trainable()) continue;
      trained.push_back(param);
      used_rows.push_back(params->UsedRowsOf(*param));
      param_segments.push_back(
          SegmentOf(*param, params->OffsetOf(*param), param->shape().elements()));
    }
    // A worker of a partitioned net may have nothing to train.
    if (trained.empty()) return;
    parts.push_back({recipe.Plan(device, param_segments, trained, used_rows),
                     params->trainable_values(), params->trainable_grads(), flat_slots});
  }

  ops::UpdateSegment SegmentOf(const Param& param, int64_t begin, int64_t size) const {
    const bool decays = recipe.proto().decay_vectors() || param.shape().rank() > 1;
    return {begin, begin + size, param.lr_scale(),
            decays ? recipe.proto().weight_decay() * param.wd_scale() : 0};
  }

  /// Of a gradient in parts, only the first worker counts what all of them have.
  void MeasureGradient() const {
    if (params->shards() != nullptr) {
      ops::Fill(squared_norm, 0);
      for (const Part& part : parts) {
        ops::SquaredNorm(part.grads, term);
        ops::Copy(term, {squared_norm, Write::kAdd});
      }
      reducer->Sum(squared_norm);
      return;
    }
    const Tensor grads = params->trainable_grads();
    const Tensor counted =
        grads.Slice(0, params->worker() > 0 ? params->common_size() : 0, grads.size());
    if (counted.size() > 0) {
      ops::SquaredNorm(counted, squared_norm);
    } else {
      ops::Fill(squared_norm, 0);
    }
    if (params->is_share()) reducer->Sum(squared_norm);
  }

  void BeginStep(int64_t step) override {
    const ops::UpdateClock now = recipe.ClockAt(step, step - recipe.steps().first);
    clock.Upload(std::as_bytes(std::span(&now, 1)));
  }

  void Apply(const Tensor& halt) override {
    if (recipe.proto().clip_norm() > 0) MeasureGradient();
    for (const Part& part : parts)
      part.plan->Run({part.values, part.grads, part.slots, clock, squared_norm, halt});
  }

  void FinishStep(int64_t step) override {
    for (Param* param : params->params()) param->set_version(step + 1);
  }

  void Reschedule(const StepRange& steps) override { recipe = {recipe.proto(), steps}; }

  std::vector<HeldSegment> segments() const override {
    std::vector<HeldSegment> all;
    for (int holder = HeldSegment::kAll; holder < (params->is_share() ? workers : 0); ++holder) {
      const bool common = holder == HeldSegment::kAll;
      int64_t begin = common ? 0 : params->common_size();
      for (const Param* param : params->whole().params()) {
        const ParamSharding param_sharding = params->ShardingOf(param->name());
        if (!param->trainable() || param_sharding.common() != common ||
            !param_sharding.sharding.Has(holder))
          continue;
        const int64_t size = param_sharding.sharding.ElementsOf(param->shape(), holder);
        all.push_back({SegmentOf(*param, begin, size), holder});
        begin += ParamStore::Padded(size);
      }
    }
    return all;
  }

  std::span<const std::string> slot_names() const override { return recipe.slot_names(); }
  std::span<const Tensor> slots() const override { return flat_slots; }
  bool elementwise() const override { return recipe.elementwise(); }
};

Updater::Updater(const UpdaterProto& proto, const NeuralNet& train_net, const StepRange& steps) {
  Require(train_net.options().phase == NetPhase::kTrain, "an updater needs a training net");
  state_ = std::make_unique<State>(proto, train_net.setup(), steps);
}

Updater::~Updater() = default;

void Updater::Update(int64_t step) {
  state_->BeginStep(step);
  state_->Apply(state_->zero);
  state_->FinishStep(step);
}

UpdateParts& Updater::parts() { return *state_; }

double Updater::learning_rate(int64_t step) const { return state_->recipe.learning_rate(step); }

std::map<std::string, Tensor> Updater::state() const {
  std::map<std::string, Tensor> views;
  for (const auto& [name, held] : StateOf(*state_, *state_->params)) {
    if (held.tensor.defined()) views[name] = held.tensor;
  }
  return views;
}

}  // namespace singa
