#include "singa/train/updater.h"

#include "core/check.h"
#include "net/param_store.h"
#include "singa/ops/ops.h"
#include "train/update_parts.h"
#include "train/update_recipe.h"

namespace singa {

struct Updater::State final : UpdateParts {
  UpdateRecipe recipe;
  std::shared_ptr<ParamStore> params;
  std::vector<ops::UpdateSegment> param_segments;
  std::unique_ptr<ops::UpdatePlan> plan;
  std::vector<Tensor> flat_slots;
  Tensor clock, squared_norm, zero;

  State(const UpdaterProto& proto, const NetOptions& options, const StepRange& steps)
      : recipe(proto, steps),
        params(options.params),
        clock(Tensor::Empty({sizeof(ops::UpdateClock)}, options.device, DType::kUInt8)),
        squared_norm(Full({1}, 0, options.device)),
        zero(Full({1}, 0, options.device)) {
    std::vector<const Param*> trained;
    for (const Param* param : params->params()) {
      if (!param->trainable()) continue;
      trained.push_back(param);
      const int64_t begin = params->OffsetOf(*param);
      const bool decays = proto.decay_vectors() || param->shape().rank() > 1;
      param_segments.push_back({begin, begin + param->shape().elements(), param->lr_scale(),
                                decays ? proto.weight_decay() * param->wd_scale() : 0});
    }
    plan = recipe.Plan(options.device, param_segments, trained);
    for (size_t i = 0; i < recipe.slot_names().size(); ++i) {
      flat_slots.push_back(Full(params->trainable_values().shape(), 0, options.device));
    }
  }

  void BeginStep(int64_t step) override {
    const ops::UpdateClock now = recipe.ClockAt(step, step - recipe.steps().first);
    clock.Upload(std::as_bytes(std::span(&now, 1)));
  }

  void Apply(const Tensor& halt) override {
    const Tensor grads = params->trainable_grads();
    if (recipe.proto().clip_norm() > 0) ops::SquaredNorm(grads, squared_norm);
    plan->Run({params->trainable_values(), grads, flat_slots, clock, squared_norm, halt});
  }

  void FinishStep(int64_t step) override {
    for (Param* param : params->params()) param->set_version(step + 1);
  }

  void Reschedule(const StepRange& steps) override { recipe = {recipe.proto(), steps}; }
  std::span<const ops::UpdateSegment> segments() const override { return param_segments; }
  std::span<const Tensor> slots() const override { return flat_slots; }
  bool elementwise() const override { return recipe.elementwise(); }
};

Updater::Updater(const UpdaterProto& proto, const NeuralNet& train_net, const StepRange& steps) {
  Require(train_net.options().phase == NetPhase::kTrain, "an updater needs a training net");
  state_ = std::make_unique<State>(proto, train_net.options(), steps);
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
  const std::vector<std::string>& names = state_->recipe.slot_names();
  std::map<std::string, Tensor> views;
  for (const Param* param : state_->params->params()) {
    for (size_t i = 0; param->trainable() && i < state_->flat_slots.size(); ++i) {
      views[param->name() + "/" + names.at(i)] =
          state_->params->ViewIn(state_->flat_slots[i], *param);
    }
  }
  return views;
}

}  // namespace singa
