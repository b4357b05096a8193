#include "ops/kernels/layer_norm.h"

#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

void LayerNorm::Forward(const Tensor& x, const Tensor& y) const {
  RequireDense("what is normalised", x, {moments.shape()[0], weight.size()});
  RequireDense("the norm's output", y, x.shape());
  Backend& backend = BackendOf(x, y, weight, moments);
  if (backend.TryLayerNorm(*this, x, y)) return;
  backend.RunRows({NormForwardRows{x.shape()[0], static_cast<int>(weight.size()), centred, epsilon,
                                   x.device_data(), weight.device_data(), FloatsOf(bias),
                                   y.device_data(), moments.device_data()}});
}

void LayerNorm::Backward(const Tensor& x, const Tensor& dy, const Gradients& gradients,
                         const Tensor& scratch) const {
  RequireDense("the norm's output gradient", dy, x.shape());
  RequireDense("the norm's scratch", scratch, x.shape());
  Backend& backend = BackendOf(x, dy, scratch);
  if (backend.TryLayerNormBackward(*this, x, dy, gradients)) return;
  Copy(dy, gradients.bias);
  backend.RunRows(
      {NormBackwardRows{x.shape()[0], static_cast<int>(weight.size()), centred, gradients.x.adds(),
                        x.device_data(), weight.device_data(), moments.device_data(),
                        dy.device_data(), scratch.device_data(), FloatsOf(gradients.x.tensor)}});
  Copy(scratch, gradients.weight);
}

}  // namespace singa::ops
