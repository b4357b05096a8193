#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/random.h"
#include "data/dataset.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

class RandomDataset final : public Dataset {
 public:
  RandomDataset(const RandomInputProto& conf, const Shape& shape, bool labelled) : conf_(conf) {
    RequireField(conf.low() <= conf.high(), "random_conf", "low ({}) must not exceed high ({})",
                 conf.low(), conf.high());
    info_ = {.source = "the random input",
             .size = conf.num_samples(),
             .shape = shape,
             .dtype = conf.values() == RandomInputProto::kBytes ? DType::kUInt8 : DType::kFloat32,
             .generated = true};
    info_.labels.source = info_.source;
    if (conf.values() == RandomInputProto::kTokens) {
      info_.tokens = conf.num_classes();
      info_.labels.shape = shape;
      return;
    }
    for (int64_t index = 0; labelled && index < info_.size; ++index) {
      info_.labels.values.push_back(ClassOf(label_key_, 0, index));
    }
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    if (info_.dtype == DType::kFloat32) {
      auto* const values = reinterpret_cast<float*>(sample.data());
      for (size_t i = 0; i < sample.size() / sizeof(float); ++i) values[i] = ValueOf(index, i);
      return;
    }
    for (size_t at = 0; at < sample.size(); at += sizeof(RandomBlock)) {
      const RandomBlock block = Philox(key_, index, at / sizeof(block));
      std::memcpy(&sample[at], &block, std::min(sizeof(block), sample.size() - at));
    }
  }

  void ReadLabels(int64_t index, std::span<float> labels) const override {
    if (info_.tokens == 0) Dataset::ReadLabels(index, labels);
    for (size_t i = 0; info_.tokens > 0 && i < labels.size(); ++i)
      labels[i] = ClassOf(label_key_, index, i);
  }

 private:
  float ClassOf(uint64_t key, uint64_t row, uint64_t place) const {
    return static_cast<float>(Philox(key, row, place).a % conf_.num_classes());
  }

  float ValueOf(uint64_t row, uint64_t place) const {
    if (info_.tokens > 0) return ClassOf(key_, row, place);
    const double unit = (Philox(key_, row, place).a >> 8) * 0x1p-24;
    const double value = conf_.low() + (static_cast<double>(conf_.high()) - conf_.low()) * unit;
    return static_cast<float>(conf_.values() == RandomInputProto::kIntegers ? std::floor(value)
                                                                            : value);
  }

  RandomInputProto conf_;
  uint64_t key_ = RandomKey(0, "random samples");
  uint64_t label_key_ = RandomKey(0, "random labels");
};

/// It has the same samples each time.
std::shared_ptr<Dataset> OpenRandomInput(LayerProto& input) {
  return std::make_shared<RandomDataset>(input.random_conf(), SampleShape(input, nullptr),
                                         input.store_conf().has_label());
}

}  // namespace

DataFormat RandomFormat() {
  return {.type = kRandomInput,
          .content = Content::kRandom,
          .open = OpenRandomInput,
          .depends_on_layer = true};
}

}  // namespace singa::data
