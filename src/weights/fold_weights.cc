#include "weights/fold_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"

namespace singa {
namespace {

/// Each `run` of elements takes the next gain, in a circle. They are multiplied as they are read.
io::StoredTensor Scaled(const io::StoredTensor& stored, std::vector<double> gains, int64_t run) {
  const auto read = [stored, gains = std::move(gains), run](uint64_t offset,
                                                            std::span<std::byte> part) {
    const auto first = static_cast<int64_t>(offset / sizeof(float));
    std::vector<float> values =
        stored.ToFloats(first, static_cast<int64_t>(part.size() / sizeof(float)));
    for (int64_t i = 0; i < std::ssize(values);) {
      const int64_t number = (first + i) / run;
      const double gain = gains[number % gains.size()];
      for (const int64_t end = std::min((number + 1) * run - first, std::ssize(values)); i < end;
           ++i)
        values[i] = static_cast<float>(values[i] * gain);
    }
    std::memcpy(part.data(), values.data(), part.size());
  };
  return {"F32", stored.shape, {stored.size() * sizeof(float), read}};
}

/// y = (W x + b - mean) gain + shift, for gain = scale / sqrt(variance + epsilon).
void Apply(const Fold& fold, io::TensorFile& file) {
  const auto take = [&](const std::string& name) {
    auto entry = file.tensors.extract(name);
    Require(!entry.empty(), "it has no values for {}", name);
    return std::move(entry.mapped());
  };
  const io::StoredTensor stored = take(fold.weight);
  Require(stored.shape.size() >= 2 && stored.size() > 0, "\"{}\" is no matrix", fold.weight);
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

  std::vector<double> gains(channels);
  for (int64_t c = 0; c < channels; ++c) {
    gains[c] = scale[c] / std::sqrt(static_cast<double>(variance[c]) + fold.epsilon);
    bias[c] = static_cast<float>((static_cast<double>(bias[c]) - mean[c]) * gains[c] + shift[c]);
  }
  file.tensors[fold.weight] =
      Scaled(stored, std::move(gains), fold.transposed ? 1 : stored.size() / channels);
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
