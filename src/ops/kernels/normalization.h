#pragma once

// Normalisation of dense [batch, channels] or channels-last [batch, channels, height, width].

#include <cmath>
#include <memory>

#include "ops/runtime/plan.h"
#include "ops/runtime/reducer.h"

namespace singa::ops {

/// y = relu(weight * (x - mean) / sqrt(variance + epsilon) + bias + residual), per channel, where
/// the residual and the ReLU are optional.
struct BatchNormSpec {
  Shape input;
  float epsilon = 1e-5F;
  float momentum = 0.1F;
  bool residual = false;
  bool relu = false;
  float ceiling = INFINITY;       ///< Of the ReLU.
  DType dtype = DType::kFloat32;  ///< Of x, y and the residual. The parameters are always float32.

  /// With a reducer, x is one worker's share of a batch of `group_samples`, and the batch
  /// statistics are those of the whole batch. The gradients of the weight and bias are still this
  /// share's. Each pass with batch statistics then makes one Sum of float64 [2 * channels],
  /// whatever the device: forward of x and x^2, and backward, if `dx` is wanted, of g and g (x -
  /// mean).
  Reducer* reducer = nullptr;
  int64_t group_samples = 0;

  /// How many values each channel's batch statistics are over.
  int64_t count() const {
    return input.elements() / input[0] / input[1] * (reducer != nullptr ? group_samples : input[0]);
  }
  /// Whether Backward needs y. Otherwise it finds the ReLU's mask again from x.
  bool BackwardReadsOutput() const { return relu && residual; }

  bool operator==(const BatchNormSpec&) const = default;
};

struct BatchNormParams {
  Tensor weight, bias, running_mean, running_variance;  ///< Each [channels].
};

class BatchNormPlan : public Plan {
 public:
  static std::unique_ptr<BatchNormPlan> Make(Device& device, const BatchNormSpec& spec);

  /// With `batch_statistics`, normalises by the batch's mean and biased variance, and moves the
  /// running ones towards its mean and unbiased variance. Otherwise uses the running ones.
  virtual void Forward(bool batch_statistics, const Tensor& x, const Tensor& residual,
                       const BatchNormParams& params, const Tensor& y,
                       const Workspace& workspace) = 0;

  /// Leaves the residual's gradient in `dy`. Without a residual, `dx` may be `dy`. Any sink may be
  /// empty.
  virtual void Backward(bool batch_statistics, const Tensor& x, const Tensor& y, const Tensor& dy,
                        const Sink& dx, const Sink& dweight, const Sink& dbias,
                        const Workspace& workspace) = 0;
};

/// y = x (k + alpha / size * (the sum of x^2 over `size` neighbouring channels))^-beta
struct LrnSpec {
  Shape input;
  int64_t size = 5;  ///< Odd.
  float alpha = 1;
  float beta = 0.75F;
  float k = 1;

  bool operator==(const LrnSpec&) const = default;
};

class LrnPlan : public Plan {
 public:
  static std::unique_ptr<LrnPlan> Make(Device& device, const LrnSpec& spec);

  virtual void Forward(const Tensor& x, const Tensor& y, const Workspace& workspace) = 0;
  /// `dx` may be `dy`.
  virtual void Backward(const Tensor& x, const Tensor& dy, const Sink& dx,
                        const Workspace& workspace) = 0;
};

/// Throws InputError unless the second axis of `input` can be normalised as channels.
void RequireChannels(const Shape& input);

}  // namespace singa::ops
