#pragma once

#include <cstdint>

#include "singa/net/param.h"
#include "singa/train/updater.h"

namespace singa {

/// How a worker's gradients turn into new values. Each call concerns the owner of a parameter.
class ParamExchange {
 public:
  virtual ~ParamExchange() = default;

  /// Offers the value that training starts from at `step`.
  virtual void Put(Param& param, int64_t step) = 0;
  /// Asks for the value for `step`, without waiting for it.
  virtual void Get(Param& param, int64_t step) = 0;
  /// Hands over the finished gradient of `step`, and asks for the next value.
  virtual void Update(Param& param, int64_t step) = 0;
  /// Says that `step` has no more gradients.
  virtual void FinishStep(int64_t step) = 0;
  /// Returns once the parameter holds its value for `step`.
  virtual void Collect(Param& param, int64_t step) = 0;
};

/// For a lone worker. Values and gradients are already where the updater wants them, so nothing
/// travels, and the update waits for the last gradient in order to be one pass.
class LocalExchange final : public ParamExchange {
 public:
  explicit LocalExchange(Updater& updater) : updater_(updater) {}

  void Put(Param& param, int64_t step) override { param.set_version(step); }
  void Get(Param& /*param*/, int64_t /*step*/) override {}
  void Update(Param& /*param*/, int64_t /*step*/) override {}
  void FinishStep(int64_t step) override { updater_.Update(step); }
  void Collect(Param& /*param*/, int64_t /*step*/) override {}

 private:
  Updater& updater_;
};

}  // namespace singa
