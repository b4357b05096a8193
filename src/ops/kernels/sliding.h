#pragma once

// Convolution and pooling. Their images are dense, channels-last [batch, channels, height, width].

#include <memory>

#include "ops/kernels/window.h"
#include "ops/runtime/plan.h"

namespace singa::ops {

/// Cross-correlation with zero padding.
struct ConvolutionSpec {
  Shape input;
  int64_t filters = 1;
  int64_t groups = 1;
  Window window;
  bool bias = false;
  bool relu = false;  ///< Applied to the output. Backward takes the gradient from before it.
  Layout filter_layout = Layout::kChannelsLast;
  DType dtype = DType::kFloat32;  ///< Of the images. Filters and bias are always float32.
  int64_t workspace_limit = -1;   ///< The most bytes for a GPU's kernel. Below 0, it chooses.
  /// A GPU takes the batch in parts whose images have at most so many elements. For larger ones
  /// cuDNN has no accurate kernel that uses tensor cores.
  int64_t most_elements = INT32_MAX;

  // The gradients that Backward will be asked for, so that only those are planned.
  bool input_grad = false;
  bool adds_input_grad = false;
  bool param_grads = false;

  /// Throws InputError if the window or the groups do not fit the input.
  Shape OutputShape() const;
  Shape FilterShape() const {
    return {filters, input[1] / groups, window.y.kernel, window.x.kernel};
  }

  bool operator==(const ConvolutionSpec&) const = default;
};

class ConvolutionPlan : public Plan {
 public:
  static std::unique_ptr<ConvolutionPlan> Make(Device& device, const ConvolutionSpec& spec);

  virtual void Forward(const Tensor& x, const Tensor& filter, const Tensor& bias, const Tensor& y,
                       const Workspace& workspace) = 0;
  virtual void BackwardInput(const Tensor& filter, const Tensor& dy, const Sink& dx,
                             const Workspace& workspace) = 0;
  /// Either sink may be empty.
  virtual void BackwardParams(const Tensor& x, const Tensor& dy, const Sink& dfilter,
                              const Sink& dbias, const Workspace& workspace) = 0;
};

struct PoolingSpec {
  enum class Method : uint8_t {
    kMax,  ///< Padding never wins. The gradient goes to the first maximum in row-major order.
    kAverage,
    kAverageWithoutPadding,
  };

  Shape input;
  Window window;
  Method method = Method::kMax;
  bool round_up = false;
  bool backward = false;  ///< Whether Backward will be called.

  /// Throws InputError if the window does not fit the input.
  Shape OutputShape() const;

  bool operator==(const PoolingSpec&) const = default;
};

class PoolingPlan : public Plan {
 public:
  static std::unique_ptr<PoolingPlan> Make(Device& device, const PoolingSpec& spec);

  virtual void Forward(const Tensor& x, const Tensor& y, const Workspace& workspace) = 0;
  virtual void Backward(const Tensor& dy, const Sink& dx, const Workspace& workspace) = 0;
};

}  // namespace singa::ops
