#include "ops/kernels/sampling.h"

#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

void Draw(Distribution distribution, const Noise& noise, const Tensor& x, const Tensor& y,
          float ratio) {
  const Shape& shape = x.shape();
  Require(shape.rank() == 2 || shape.rank() == 3, "cannot draw for {}", shape);
  RequireShape("what is drawn", y, shape);
  const int64_t positions = shape.rank() == 3 ? shape[1] : 1;
  BackendOf(x, y).RunRows({DrawRows{shape[0] * positions, static_cast<int>(shape[shape.rank() - 1]),
                                    positions, distribution, ratio, noise, Lines(x), Lines(y)}});
}

void Crop(const CropSpec& spec, const Tensor& x, const Tensor& y) {
  const Shape& in = x.shape();
  const Shape& out = y.shape();
  Require(in.rank() == 4 && x.IsDense() && out[2] <= in[2] && out[3] <= in[3],
          "cannot crop {} from {}", out, in);
  RequireDense("the crop", y, {in[0], in[1], out[2], out[3]});
  BackendOf(x, y).RunRows({CropRows{y.size() / out[3], static_cast<int>(out[3]), in[1], out[2],
                                    in[2], in[3], spec, x.device_data(), y.device_data()}});
}

}  // namespace singa::ops
