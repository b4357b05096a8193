#include "data/dataset.h"

#include <fmt/core.h>

#include <algorithm>

namespace singa::data {

void Dataset::ReadLabels(int64_t index, std::span<float> labels) const {
  std::ranges::copy(std::span(info_.labels.values).subspan(index * labels.size(), labels.size()),
                    labels.begin());
}

std::string Dataset::Locate(int64_t index) const {
  return fmt::format("{}: row {}", info_.labels.source, index + 1);
}

Canvas Dataset::ReadCanvas(int64_t index, const Shape& shape) const {
  return {{shape[0], shape[1], shape[2], ReadFloats(*this, index)},
          {0, 0, static_cast<double>(shape[1]), static_cast<double>(shape[2])}};
}

std::vector<float> ReadFloats(const Dataset& dataset, int64_t index) {
  const auto read = [&]<typename T>(std::vector<T> sample) {
    dataset.Read(index, std::as_writable_bytes(std::span(sample)));
    return std::vector<float>(sample.begin(), sample.end());
  };
  const int64_t size = dataset.info().shape.elements();
  return dataset.info().dtype == DType::kUInt8 ? read(std::vector<uint8_t>(size))
                                               : read(std::vector<float>(size));
}

}  // namespace singa::data
