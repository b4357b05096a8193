#include "weights/fold_weights.h"

#include <cmath>

#include "core/check.h"

namespace singa {
namespace {

/// y = (W x + b - mean) gain + shift, for gain = scale / sqrt(variance + epsilon).
void Apply(const Fold& fold, io::TensorFile& file) {
  const auto take = [&](const std::string& name) {
    auto entry = file.tensors.extract(name);
    Require(!entry.empty(), "it has no values for {}", name);
    return std::move(entry.mapped());
  };
  const io::StoredTensor stored = take(fold.weight);
  std::vector<float> weight = stored.ToFloats();
  Require(stored.shape.size() >= 2 && !weight.empty(), "\"{}\" is no matrix", fold.weight);
  const int64_t channels = fold.transposed ? stored.shape.back() : stored.shape.front();
  const auto per_channel = [&](const std::string& name) {
    std::vector<float> values = take(name).ToFloats();
    Require(std::ssize(values) == channels, "\"{}\" has {} values, but \"{}\" has {} channels",
            name, values.size(), fold.weight, channels);
    return values;
  };
  std::vector<float> bias = fold.had_bias ? per_channel(fold.bias) : std::vector<float>(channels);
  const std::vector<float> scale = per_channel(fold.scale);
  const std::vector<float> shift = per_channel(fold.shift);
  const std::vector<float> mean = per_channel(fold.mean);
  const std::vector<float> variance = per_channel(fold.variance);

  const int64_t each = std::ssize(weight) / channels;
  for (int64_t c = 0; c < channels; ++c) {
    const double gain = scale[c] / std::sqrt(static_cast<double>(variance[c]) + fold.epsilon);
    bias[c] = static_cast<float>((static_cast<double>(bias[c]) - mean[c]) * gain + shift[c]);
    for (int64_t i = 0; i < each; ++i) {
      float& value = weight[fold.transposed ? i * channels + c : c * each + i];
      value = static_cast<float>(value * gain);
    }
  }
  file.tensors[fold.weight] = io::StoredTensor::FromFloats(stored.shape, weight);
  file.tensors[fold.bias] = io::StoredTensor::FromFloats({&channels, 1}, bias);
}

}  // namespace

void FoldWeights(std::span<const Fold> folds, const std::string& source, io::TensorFile& file) {
  try {
    for (const Fold& fold : folds) Apply(fold, file);
  } catch (const InputError& error) {
    Fail("{}: {}", source, error.what());
  }
}

}  // namespace singa
