#include "train/update/update_recipe.h"

#include <cmath>
#include <set>

#include "core/check.h"
#include "net/user/user_types.h"
#include "train/update/user_update.h"

namespace singa {
namespace {

const AdamProto& BetasOf(const UpdaterProto& proto) {
  return proto.type() == kAdamMax ? proto.adammax_conf() : proto.adam_conf();
}

struct NamedRule {
  ops::UpdateRule rule;
  std::vector<std::string> slots;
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

/// AdaDelta sizes its own steps, and the first of them by the root of delta, so it needs the
/// published values of both.
UpdaterProto WithDefaultsOfRule(UpdaterProto proto) {
  if (proto.type() != kAdaDelta) return proto;
  if (!proto.has_delta()) proto.set_delta(1e-6F);
  if (!proto.learning_rate().has_base_lr()) proto.mutable_learning_rate()->set_base_lr(1);
  return proto;
}

}  // namespace

UpdateRecipe::UpdateRecipe(UpdaterProto proto, const StepRange& steps)
    : proto_(WithDefaultsOfRule(std::move(proto))),
      steps_(steps),
      schedule_(WithinField("learning_rate", "",
                            [&] { return LearningRate(proto_.learning_rate(), steps); })),
      slot_names_(RuleOf(proto_).slots) {
  if (proto_.type() != kUserUpdater) return;
  const auto own = Create<UpdateRule>(proto_.user_type(), proto_.user_conf());
  slot_names_ = own->state_names();
  elementwise_ = own->elementwise();
  RequireField(std::set(slot_names_.begin(), slot_names_.end()).size() == slot_names_.size(),
               "user_type", "the state_names of {} must differ", proto_.user_type());
}

std::unique_ptr<ops::UpdatePlan> UpdateRecipe::Plan(
    const std::shared_ptr<Device>& device, std::vector<ops::UpdateSegment> segments,
    std::vector<const Param*> params, std::vector<const ops::UsedRows*> used_rows) const {
  ops::UpdateSpec spec{
      .rule = RuleOf(proto_).rule,
      .limits = {.clip_norm = proto_.clip_norm(), .decoupled_decay = proto_.type() == kAdamW},
      .segments = std::move(segments),
      .used_rows = std::move(used_rows)};
  if (proto_.clip_high() > proto_.clip_low()) {
    spec.limits.clamp_low = proto_.clip_low();
    spec.limits.clamp_high = proto_.clip_high();
  }
  if (proto_.type() != kUserUpdater) return ops::UpdatePlan::Make(*device, spec);
  return PlanUserUpdate(Create<UpdateRule>(proto_.user_type(), proto_.user_conf()), device,
                        std::move(spec), std::move(params));
}

ops::UpdateClock UpdateRecipe::ClockAt(int64_t step, int64_t earlier) const {
  const AdamProto& betas = BetasOf(proto_);
  const auto updates = static_cast<double>(std::max<int64_t>(1, earlier + 1));
  return {
      .rate = static_cast<float>(schedule_.At(step)),
      .first_correction = static_cast<float>(1 / (1 - std::pow(betas.beta1(), updates))),
      .second_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(betas.beta2(), updates))),
      .count = static_cast<int64_t>(updates)};
}

}  // namespace singa
