#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/operands.h"

namespace singa::cpu {
namespace {

constexpr int64_t kCostOfExp = 8;

float Largest(const float* x, int64_t size) {
  float most = x[0];
#pragma omp simd reduction(max : most)
  for (int64_t j = 0; j < size; ++j) most = x[j] > most ? x[j] : most;
  return most;
}

double TotalWeight(const Classes& classes, int64_t rows, const float* weights) {
  double total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (const int64_t label = classes[row]; label >= 0) total += weights[label];
  }
  return total;
}

}  // namespace

void CpuBackend::Softmax(const Tensor& x, const Tensor& y) {
  const int64_t size = x.shape()[1];
  loops_.For(x.shape()[0], kCostOfExp * size, [size, in = x.data(), out = y.data()](Part part) {
    for (int64_t row = part.begin; row < part.end; ++row) {
      const float* const scores = in + row * size;
      float* const p = out + row * size;
      const float top = Largest(scores, size);
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t j = 0; j < size; ++j) {
        p[j] = ops::Exp(scores[j] - top);
        sum += p[j];
      }
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) p[j] /= sum;
    }
  });
}

void CpuBackend::SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) {
  const int64_t size = y.shape()[1];
  const float* const p = y.data();
  const float* const grad = dy.data();
  float* const out = dx.tensor.data();
  const bool add = dx.adds();
  loops_.For(y.shape()[0], 2 * size, [=](Part part) {
    for (int64_t begin = part.begin * size; begin < part.end * size; begin += size) {
      float mean = 0;
#pragma omp simd reduction(+ : mean)
      for (int64_t i = begin; i < begin + size; ++i) mean += p[i] * grad[i];
#pragma omp simd
      for (int64_t i = begin; i < begin + size; ++i) Put(add, out[i], p[i] * (grad[i] - mean));
    }
  });
}

void CpuBackend::CrossEntropy(const ops::CrossEntropySpec& spec, const Tensor& scores,
                              const ops::CrossEntropyResults& results) {
  TopKAccuracy(spec.targets, scores, results.top_k, results.accuracy);
  const int64_t rows = scores.shape()[0];
  const int64_t size = scores.shape()[1];
  const Classes classes{spec.targets.labels.data(), spec.targets.ignored, size};
  const float* const weights = spec.class_weights.data();
  const float smoothing = spec.smoothing;
  const float* const in = scores.data();
  float* const normalizers = results.normalizers.data();
  float* const losses = results.row_losses.data();
  loops_.For(rows, kCostOfExp * size, [=](Part part) {
    for (int64_t row = part.begin; row < part.end; ++row) {
      const float* x = in + row * size;
      const float top = Largest(x, size);
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t j = 0; j < size; ++j) sum += ops::Exp(x[j] - top);
      normalizers[2 * row] = top;
      normalizers[2 * row + 1] = sum;
      const float log_sum = std::log(sum);
      const auto loss = [&](int64_t j) { return weights[j] * (log_sum - (x[j] - top)); };
      const int64_t label = classes[row];
      losses[row] = label < 0 ? 0 : (1 - smoothing) * loss(label);
      if (label < 0 || smoothing == 0) continue;
      float spread = 0;
#pragma omp simd reduction(+ : spread)
      for (int64_t j = 0; j < size; ++j) spread += loss(j);
      losses[row] += smoothing / static_cast<float>(size) * spread;
    }
  });
  double total = 0;
  for (int64_t row = 0; row < rows; ++row) total += losses[row];
  results.loss.data()[0] = static_cast<float>(total);
  results.loss.data()[1] = static_cast<float>(TotalWeight(classes, rows, weights));
}

void CpuBackend::CrossEntropyBackward(const ops::CrossEntropySpec& spec, const Tensor& scores,
                                      const Tensor& normalizers, const Tensor& step_labels,
                                      float scale, const Sink& dscores) {
  const int64_t size = scores.shape()[1];
  const Classes classes{spec.targets.labels.data(), spec.targets.ignored, size};
  const float* const weights = spec.class_weights.data();
  const double total =
      TotalWeight({step_labels.data(), spec.targets.ignored, size}, step_labels.size(), weights);
  const float factor = total > 0 ? static_cast<float>(scale / total) : 0;
  const float sharp = 1 - spec.smoothing;
  const float spread = spec.smoothing / static_cast<float>(size);
  float spread_mass = 0;
  for (int64_t j = 0; j < size; ++j) spread_mass += spread * weights[j];

  const float* const in = scores.data();
  const float* const of_rows = normalizers.data();
  float* const out = dscores.tensor.data();
  const bool add = dscores.adds();
  loops_.For(scores.shape()[0], kCostOfExp * size, [=](Part part) {
    for (int64_t row = part.begin; row < part.end; ++row) {
      const float* x = in + row * size;
      float* dx = out + row * size;
      const int64_t label = classes[row];
      if (label < 0) {
        if (!add) std::fill_n(dx, size, 0.0F);
        continue;
      }
      // For a target t that sums to `mass`, the gradient is mass * p - t.
      const float peak = sharp * weights[label];
      const float mass = peak + spread_mass;
      const float top = of_rows[2 * row];
      const float sum = of_rows[2 * row + 1];
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) {
        const float p = ops::Exp(x[j] - top) / sum;
        Put(add, dx[j], factor * (mass * p - spread * weights[j] - (j == label ? peak : 0)));
      }
    }
  });
}

void CpuBackend::TopKAccuracy(const ops::Targets& targets, const Tensor& scores, int64_t k,
                              const Tensor& tally) {
  const int64_t size = scores.shape()[1];
  const Classes classes{targets.labels.data(), targets.ignored, size};
  int64_t right = 0;
  int64_t counted = 0;
  const float* x = scores.data();
  for (int64_t row = 0; row < scores.shape()[0]; ++row, x += size) {
    const int64_t label = classes[row];
    if (label < 0) continue;
    // Written with negations, so that a NaN counts as ahead of the label.
    const float own = x[label];
    int ahead = 0;
    for (int64_t j = 0; j < label; ++j) ahead += static_cast<int>(!(x[j] <= own));
    for (int64_t j = label + 1; j < size; ++j) ahead += static_cast<int>(!(x[j] < own));
    right += static_cast<int>(ahead < k);
    ++counted;
  }
  tally.data()[0] = static_cast<float>(right);
  tally.data()[1] = static_cast<float>(counted);
}

}  // namespace singa::cpu
