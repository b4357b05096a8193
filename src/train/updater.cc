#include "singa/train/updater.h"

#include <array>
#include <cmath>

#include "core/check.h"
#include "net/param_store.h"
#include "ops/update.h"
#include "singa/ops/ops.h"
#include "train/schedule.h"
#include "train/update_parts.h"

namespace singa {
namespace {

const AdamProto& BetasOf(const UpdaterProto& proto) {
  return proto.type() == kAdamMax ? proto.adammax_conf() : proto.adam_conf();
}

/// A rule, and what its slots hold. Rules can take over each other's state where the names agree.
struct NamedRule {
  ops::UpdateRule rule;
  std::array<const char*, 2> slots;
};

NamedRule RuleOf(const UpdaterProto& proto) {
  const float delta = proto.delta();
  const AdamProto& betas = BetasOf(proto);
  switch (proto.type()) {
    case kNesterov:
      return {ops::Nesterov{proto.momentum()}, {"descent"}};
    case kAdaGrad:
      return {ops::AdaGrad{delta}, {"sum_of_squares"}};
    case kRMSProp:
      return {ops::RmsProp{proto.rmsprop_conf().rho(), delta}, {"mean_square"}};
    case kAdaDelta:
      return {ops::AdaDelta{proto.adadelta_conf().rho(), delta},
              {"mean_square", "mean_square_change"}};
    case kAdam:
    case kAdamW:
      return {ops::Adam{betas.beta1(), betas.beta2(), delta}, {"mean", "mean_square"}};
    case kAdamMax:
      return {ops::AdaMax{betas.beta1(), betas.beta2(), delta}, {"mean", "peak"}};
    default:
      if (proto.momentum() > 0) return {ops::Momentum{proto.momentum()}, {"velocity"}};
      return {ops::Sgd{}};
  }
}

ops::UpdateSpec SpecOf(const UpdaterProto& proto, const ParamStore& params) {
  ops::UpdateSpec spec{
      .rule = RuleOf(proto).rule,
      .limits = {.clip_norm = proto.clip_norm(), .decoupled_decay = proto.type() == kAdamW}};
  if (proto.clip_high() > proto.clip_low()) {
    spec.limits.clamp_low = proto.clip_low();
    spec.limits.clamp_high = proto.clip_high();
  }
  for (const Param* param : params.params()) {
    if (!param->trainable()) continue;
    const int64_t begin = params.OffsetOf(*param);
    spec.segments.push_back({begin, begin + param->shape().elements(), param->lr_scale(),
                             proto.weight_decay() * param->wd_scale()});
  }
  return spec;
}

}  // namespace

struct Updater::State final : UpdateParts {
  UpdaterProto proto;
  Schedule schedule;
  int64_t first_step;
  std::shared_ptr<ParamStore> params;
  std::unique_ptr<ops::UpdatePlan> plan;
  std::vector<Tensor> slots;
  Tensor clock, squared_norm, zero;

  State(UpdaterProto written, const NetOptions& options, const StepRange& steps)
      : proto(std::move(written)),
        schedule(
            WithinField("learning_rate", "",
                        [&] { return Schedule(proto.learning_rate(), steps.warmup, steps.end); })),
        first_step(steps.first),
        params(options.params),
        clock(Tensor::Empty({sizeof(ops::UpdateClock)}, options.device, DType::kUInt8)),
        squared_norm(Full({1}, 0, options.device)),
        zero(Full({1}, 0, options.device)) {
    const ops::UpdateSpec spec = SpecOf(proto, *params);
    plan = ops::UpdatePlan::Make(*options.device, spec);
    for (int i = 0; i < spec.slots(); ++i) {
      slots.push_back(Full(params->trainable_values().shape(), 0, options.device));
    }
  }

  void BeginStep(int64_t step) override {
    const AdamProto& betas = BetasOf(proto);
    const auto updates = static_cast<double>(std::max<int64_t>(1, step - first_step + 1));
    const ops::UpdateClock now{
        .rate = static_cast<float>(schedule.At(step)),
        .first_correction = static_cast<float>(1 / (1 - std::pow(betas.beta1(), updates))),
        .second_correction =
            static_cast<float>(1 / std::sqrt(1 - std::pow(betas.beta2(), updates)))};
    clock.Upload(std::as_bytes(std::span(&now, 1)));
  }

  void Apply(const Tensor& halt) override {
    const Tensor grads = params->trainable_grads();
    if (proto.clip_norm() > 0) ops::SquaredNorm(grads, squared_norm);
    plan->Run({params->trainable_values(), grads, slots, clock, squared_norm, halt});
  }

  void FinishStep(int64_t step) override {
    for (Param* param : params->params()) param->set_version(step + 1);
  }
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

double Updater::learning_rate(int64_t step) const { return state_->schedule.At(step); }

std::map<std::string, Tensor> Updater::state() const {
  const NamedRule named = RuleOf(state_->proto);
  std::map<std::string, Tensor> views;
  for (const Param* param : state_->params->params()) {
    for (size_t i = 0; param->trainable() && i < state_->slots.size(); ++i) {
      views[param->name() + "/" + named.slots.at(i)] =
          state_->params->ViewIn(state_->slots[i], *param);
    }
  }
  return views;
}

}  // namespace singa
