#include <algorithm>
#include <cstring>

#include "core/random.h"
#include "data/dataset.h"

namespace singa::data {
namespace {

class RandomDataset final : public Dataset {
 public:
  RandomDataset(int64_t size, const Shape& shape, int64_t classes) {
    info_ = {.source = "the random input", .size = size, .shape = shape};
    info_.labels.source = info_.source;
    const uint64_t key = RandomKey(0, "random labels");
    for (int64_t index = 0; classes > 0 && index < size; ++index) {
      info_.labels.values.push_back(static_cast<float>(Philox(key, 0, index).a % classes));
    }
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    for (size_t at = 0; at < sample.size(); at += sizeof(RandomBlock)) {
      const RandomBlock block = Philox(key_, index, at / sizeof(block));
      std::memcpy(&sample[at], &block, std::min(sizeof(block), sample.size() - at));
    }
  }

 private:
  uint64_t key_ = RandomKey(0, "random samples");
};

}  // namespace

std::shared_ptr<Dataset> MakeRandomDataset(int64_t size, const Shape& shape, int64_t classes) {
  return std::make_shared<RandomDataset>(size, shape, classes);
}

}  // namespace singa::data
