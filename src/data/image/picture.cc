#include "data/image/picture.h"

#include <algorithm>
#include <cstring>

#include "data/image/resample.h"

namespace singa::data {

std::vector<float> Picture::Brightness() const {
  std::vector<float> grey(values.begin(), values.begin() + area());
  for (int64_t i = 0; channels >= 3 && i < area(); ++i)
    grey[i] = Luma(values[i], values[area() + i], values[2 * area() + i]);
  return grey;
}

void Picture::Store(DType dtype, std::span<std::byte> sample) const {
  if (dtype == DType::kFloat32) {
    std::memcpy(sample.data(), values.data(), sample.size());
    return;
  }
  std::transform(values.data(), values.data() + sample.size(),
                 reinterpret_cast<uint8_t*>(sample.data()),
                 [](float value) { return ToByte(value); });
}

}  // namespace singa::data
