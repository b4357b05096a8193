#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/scores.cuh"

namespace singa::cuda {
namespace {

template <typename T>
__global__ void SoftmaxRows(Scores<T> x, float* y) {
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    Normalizer normalizer;
    x.ForEachPack(row, [&](int64_t, const auto& scores) { normalizer.Add(scores); });
    normalizer.Reduce();
    x.ForEachPack(row, [&]<int N>(int64_t j, const Pack<T, N>& scores) {
      StorePack<N>(y + row * x.size + j, [&](int i) {
        return ops::QuickExp(scores[i] - normalizer.top) / normalizer.sum;
      });
    });
  }
}

__global__ void SoftmaxGradient(Scores<float> y, const float* dy, Reals dx) {
  for (const int64_t row : RangeOfBlocks(y.rows)) {
    const float* const grad = dy + row * y.size;
    float mean = 0;
    for (const int64_t j : BlockRange(y.size)) mean += y.At(row, j) * grad[j];
    mean = BlockReduce(mean);
    for (const int64_t j : BlockRange(y.size)) {
      dx.Put(row * y.size + j, y.At(row, j) * (grad[j] - mean));
    }
  }
}

}  // namespace

void CudaBackend::Softmax(const Tensor& x, const Tensor& y) {
  WithElementType(x.dtype(), [&]<typename T>() {
    const Scores<T> scores(x, y);
    Launch(queue(), SoftmaxRows<T>, scores.grid(queue()), scores, y.device_data());
  });
}

void CudaBackend::SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) {
  const Scores<float> p(y);
  Launch(queue(), SoftmaxGradient, p.grid(queue()), p, dy.device_data(), Reals(dx));
}

}  // namespace singa::cuda
