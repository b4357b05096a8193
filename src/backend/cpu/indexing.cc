#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {

void CpuBackend::FindExtremes(ops::Extreme extreme, const Tensor& x, const Tensor& indices) {
  const ops::Lanes lanes(x, indices);
  loops_.For(lanes.count, lanes.positions, [=](Part part) {
    for (int64_t lane = part.begin; lane < part.end; ++lane) lanes.FindExtreme(lane, extreme);
  });
}

void CpuBackend::Gather(const Tensor& x, const Tensor& indices, const Tensor& y) {
  const ops::Lanes lanes(x, indices);
  const int64_t step = lanes.inner_stride == 0 ? lanes.inner : 1;  // Past the repeats of an index.
  for (int64_t lane = 0; lane < lanes.count; lane += step) {
    for (int64_t pick = 0; pick < lanes.picks; ++pick) {
      const float index = lanes.Index(lane, pick);
      Require(lanes.IsPosition(index), "the index {} is not a whole number from 0 to {}", index,
              lanes.positions - 1);
    }
  }
  float* const out = y.data();
  loops_.For(y.size(), 8, [=](Part part) {
    for (int64_t i = part.begin; i < part.end; ++i) out[i] = lanes.Gathered(i);
  });
}

void CpuBackend::ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x) {
  const ops::Lanes lanes(x, indices);
  const float* const terms = y.data();
  loops_.For(lanes.count, 8 * lanes.picks, [=](Part part) {
    for (int64_t lane = part.begin; lane < part.end; ++lane) lanes.ScatterAdd(lane, terms);
  });
}

}  // namespace singa::cpu
