#include "train/update/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "net/user/user_types.h"

namespace singa {
namespace {

void RequireSettings(const LRGenProto& proto) {
  const auto needs = [&](ChangeMethod method, bool present, const char* block, const char* what) {
    RequireField(proto.type() != method || present, block, "{} needs {} {{ {} }}",
                 ChangeMethod_Name(method), block, what);
  };
  const LinearProto& linear = proto.linear_conf();
  const FixedStepProto& fixed = proto.fixedstep_conf();
  needs(kStep, proto.step_conf().has_change_freq(), "step_conf", "change_freq: N");
  needs(kLinear, linear.has_change_freq(), "linear_conf", "change_freq: N final_lr: R");
  needs(kExponential, proto.exponential_conf().has_change_freq(), "exponential_conf",
        "change_freq: N");
  needs(kInverse, proto.inverse_conf().has_pow(), "inverse_conf", "gamma: G pow: P");
  needs(kInverseT, proto.inverset_conf().has_final_lr(), "inverset_conf", "final_lr: N");
  needs(kFixedStep,
        fixed.step_size() > 0 && fixed.step_size() == fixed.step_lr_size() &&
            std::ranges::is_sorted(fixed.step()),
        "fixedstep_conf", "step: [ascending steps] step_lr: [as many rates]");
}

/// The default gamma suits a rate that falls a few times. More often, it would end the learning.
void RequireGammaForManyChanges(const LRGenProto& proto, const StepRange& steps) {
  constexpr int64_t kMostChanges = 3;
  if (proto.type() != kStep || proto.step_conf().has_gamma()) return;
  const int64_t changes = (steps.end - 1) / std::max<int64_t>(proto.step_conf().change_freq(), 1);
  RequireField(changes <= kMostChanges, "step_conf",
               "kStep needs a gamma in step_conf, as the rate changes {} times in {} steps, and "
               "the default of {} would leave next to nothing of it",
               changes, steps.end, proto.step_conf().gamma());
}

}  // namespace

LearningRate::LearningRate(LRGenProto proto, const StepRange& steps)
    : proto_(std::move(proto)),
      steps_(steps),
      cosine_end_(proto_.cosine_conf().has_steps() ? proto_.cosine_conf().steps() : steps.end) {
  RequireSettings(proto_);
  RequireGammaForManyChanges(proto_, steps);
  if (proto_.type() == kUserChange)
    user_ = Create<Schedule>(proto_.user_type(), proto_.user_conf());
}

double LearningRate::At(int64_t step) const {
  const double warmth =
      step < steps_.warmup ? static_cast<double>(step + 1) / static_cast<double>(steps_.warmup) : 1;
  return warmth * WithoutWarmup(step);
}

double LearningRate::WithoutWarmup(int64_t step) const {
  const double base = proto_.base_lr();
  const auto s = static_cast<double>(step);
  const auto periods = [&](const auto& conf) {
    return s / static_cast<double>(conf.change_freq());
  };
  switch (proto_.type()) {
    case kStep:
      return base * std::pow(proto_.step_conf().gamma(), std::floor(periods(proto_.step_conf())));
    case kLinear:
      return base + (proto_.linear_conf().final_lr() - base) * periods(proto_.linear_conf());
    case kExponential:
      return base / std::exp2(periods(proto_.exponential_conf()));
    case kInverse:
      return base * std::pow(1 + proto_.inverse_conf().gamma() * s, -proto_.inverse_conf().pow());
    case kInverseT:
      return base / (1 + s / proto_.inverset_conf().final_lr());
    case kFixedStep: {
      const FixedStepProto& fixed = proto_.fixedstep_conf();
      const auto begun = std::ranges::upper_bound(fixed.step(), step) - fixed.step().begin();
      return fixed.step_lr(std::max(0, static_cast<int>(begun) - 1));
    }
    case kUserChange: {
      const double rate = user_->Rate(base, step, steps_);
      Require(std::isfinite(rate) && rate >= 0, "the schedule {} gives the rate {} at step {}",
              proto_.user_type(), rate, step);
      return rate;
    }
    case kCosine: {
      const auto length = static_cast<double>(std::max<int64_t>(1, cosine_end_ - steps_.warmup));
      double done = std::clamp((s - static_cast<double>(steps_.warmup)) / length, 0.0, 1.0);
      if (const int cycles = proto_.cosine_conf().cycles(); cycles > 1 && done < 1) {
        // Cycle n covers the time from 2^n to 2^(n + 1), in units of the first one's length.
        const double time = 1 + done * (std::exp2(cycles) - 1);
        done = time / std::exp2(std::floor(std::log2(time))) - 1;
      }
      return std::lerp(static_cast<double>(proto_.cosine_conf().final_lr()), base,
                       (1 + std::cos(std::numbers::pi * done)) / 2);
    }
    default:
      return base;
  }
}

}  // namespace singa
