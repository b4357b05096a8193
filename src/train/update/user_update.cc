#include "train/update/user_update.h"

#include "core/check.h"
#include "core/host_mirror.h"
#include "ops/apply.h"
#include "ops/eager/temporaries.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

template <typename T>
T ValueIn(const Tensor& tensor) {
  T value{};
  try {
    tensor.Download(std::as_writable_bytes(std::span(&value, 1)));
  } catch (const QueueError&) {
    Fail<QueueError>("the job's own updater has to be called in every step");
  }
  return value;
}

class UserUpdatePlan final : public ops::UpdatePlan {
 public:
  UserUpdatePlan(std::unique_ptr<UpdateRule> rule, const std::shared_ptr<Device>& device,
                 ops::UpdateSpec spec, std::vector<const Param*> params)
      : rule_(std::move(rule)),
        spec_(std::move(spec)),
        params_(std::move(params)),
        temporaries_(device),
        mirrors_(spec_.segments.size()) {}

  void Run(const ops::UpdateTensors& tensors) override {
    if (ValueIn<float>(tensors.halt) != 0) return;
    const auto now = ValueIn<ops::UpdateClock>(tensors.clock);
    const ops::UpdateLimits& limits = spec_.limits;
    const float clip = limits.clip_norm > 0 ? limits.Fit(ValueIn<float>(tensors.squared_norm)) : 1;
    const ops::DispatchScope scope({&temporaries_});
    for (size_t i = 0; i < spec_.segments.size(); ++i) {
      const ops::UpdateSegment& segment = spec_.segments[i];
      const auto part = [&](const Tensor& flat) {
        return flat.Slice(0, segment.begin, segment.end);
      };
      Tensor grad = part(tensors.grads);
      if (clip != 1) grad = grad * clip;
      if (std::isfinite(limits.clamp_high)) grad = Clamp(grad, limits.clamp_low, limits.clamp_high);
      if (segment.decay != 0) grad = grad + segment.decay * part(tensors.values);
      state_.clear();
      for (const Tensor& slot : tensors.slots) state_.push_back(Shaped(part(slot), i));
      mirrors_[i].Run([&] {
        rule_->Update({Shaped(part(tensors.values), i), Shaped(grad, i), state_,
                       now.rate * segment.rate_scale, now.count});
      });
    }
  }

 private:
  Tensor Shaped(const Tensor& flat, size_t segment) const {
    if (params_.empty()) return flat;
    const ParamSpec& spec = params_[segment]->spec();
    return flat.Carve(0, spec.shape, DType::kFloat32, spec.layout);
  }

  const std::unique_ptr<UpdateRule> rule_;
  const ops::UpdateSpec spec_;
  const std::vector<const Param*> params_;
  ops::Temporaries temporaries_;
  std::vector<HostMirror> mirrors_;  // One for each segment.
  std::vector<Tensor> state_;
};

}  // namespace

std::unique_ptr<ops::UpdatePlan> PlanUserUpdate(std::unique_ptr<UpdateRule> user_rule,
                                                const std::shared_ptr<Device>& device,
                                                ops::UpdateSpec spec,
                                                std::vector<const Param*> params) {
  return std::make_unique<UserUpdatePlan>(std::move(user_rule), device, std::move(spec),
                                          std::move(params));
}

}  // namespace singa
