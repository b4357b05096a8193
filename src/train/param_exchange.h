#pragma once

#include <cstdint>

#include "singa/net/param.h"
#include "train/update_parts.h"

namespace singa {

/// How a worker's gradients turn into new values. Each Param is the owner of its value.
///
/// Within a step, Collect, Update and ApplyUpdates may be recorded once and then replayed without
/// being called. BeginStep and FinishStep are called in every step.
class ParamExchange {
 public:
  virtual ~ParamExchange() = default;

  /// Offers the value that training starts from at `step`.
  virtual void Put(Param& param, int64_t step) = 0;
  /// Asks for the value for `step`, without waiting for it.
  virtual void Get(Param& param, int64_t step) = 0;
  virtual void BeginStep(int64_t step) = 0;
  /// Hands over the finished gradient of `step`, and asks for the next value.
  virtual void Update(Param& param, int64_t step) = 0;
  /// Says that the step has no more gradients. See UpdateParts::Apply for `halt`.
  virtual void ApplyUpdates(const Tensor& halt) = 0;
  virtual void FinishStep(int64_t step) = 0;
  /// Returns once the parameter holds its value for `step`.
  virtual void Collect(Param& param, int64_t step) = 0;
};

/// For a lone worker. Values and gradients are already where the updater wants them, so nothing
/// travels, and the update waits for the last gradient in order to be one pass.
class LocalExchange final : public ParamExchange {
 public:
  explicit LocalExchange(UpdateParts& updater) : updater_(updater) {}

  void Put(Param& param, int64_t step) override { param.set_version(step); }
  void Get(Param& /*param*/, int64_t /*step*/) override {}
  void BeginStep(int64_t step) override { updater_.BeginStep(step); }
  void Update(Param& /*param*/, int64_t /*step*/) override {}
  void ApplyUpdates(const Tensor& halt) override { updater_.Apply(halt); }
  void FinishStep(int64_t step) override { updater_.FinishStep(step); }
  void Collect(Param& /*param*/, int64_t /*step*/) override {}

 private:
  UpdateParts& updater_;
};

}  // namespace singa
