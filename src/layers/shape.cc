// Layers that move elements about.

#include <algorithm>
#include <vector>

#include "layers/layers.h"
#include "layers/sequences.h"
#include "net/node.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/sampling.h"

namespace singa {
namespace {

/// The base of both directions between a whole and its consecutive parts along one axis.
class PartsLayer : public Layer {
 public:
  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  int partition_dimension() const override { return axis_ == 0 ? -1 : 0; }
  MemoryUse Prepare() override {
    return {.backward_inputs = 0, .backward_outputs = false, .obeys_sinks = true};
  }

 protected:
  void ChooseAxis(std::string_view field, size_t axis) {
    RequireField(axis < input_shape().rank(), field,
                 "the input {} has no axis {}; they count from 0", input_shape(), axis);
    if (axis == 0) WithinField(field, "axis 0 is the batch: ", [&] { RequireWholeBatches(*this); });
    axis_ = axis;
  }
  size_t axis() const { return axis_; }
  void AddPart(int64_t size) { bounds_.push_back(bounds_.back() + size); }
  int64_t total() const { return bounds_.back(); }
  Tensor Part(const Tensor& whole, size_t index) const {
    return whole.Slice(axis_, bounds_[index], bounds_[index + 1]);
  }

 private:
  size_t axis_ = 0;
  std::vector<int64_t> bounds_ = {0};
};

class ConcatLayer final : public PartsLayer {
 public:
  void Setup(const LayerProto& proto, Sources srclayers) override {
    const ConcateProto& conf = proto.concate_conf();
    ChooseAxis("concate_conf.concate_dim", conf.concate_dim());
    RequireField(!conf.has_num_concates() || conf.num_concates() == std::ssize(srclayers),
                 "concate_conf.num_concates", "num_concates is {}, but the layer has {} sources",
                 conf.num_concates(), srclayers.size());
    Shape whole = input_shape();
    for (size_t i = 0; i < srclayers.size(); ++i) {
      whole[axis()] = input_shape(i)[axis()];
      Require(input_shape(i) == whole,
              "\"{}\" is {} and \"{}\" is {}; they may differ only on concate_dim, which is {}",
              srclayers[0]->name(), input_shape(), srclayers[i]->name(), input_shape(i), axis());
      AddPart(whole[axis()]);
    }
    whole[axis()] = total();
    DeclareOutput(whole);
  }

  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    for (size_t i = 0; i < srclayers.size(); ++i) ops::Copy(input(i), {Part(output(), i)});
  }

  void ComputeGradient(Sources srclayers) override {
    for (size_t i = 0; i < srclayers.size(); ++i) ops::Copy(Part(output_grad(), i), input_grad(i));
  }
};

/// Has one output per part.
class SliceLayer final : public PartsLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const SliceProto& conf = proto.slice_conf();
    ChooseAxis("slice_conf.slice_dim", conf.slice_dim());
    const int64_t length = input_shape()[axis()];
    std::vector<int64_t> sizes(conf.size().begin(), conf.size().end());
    RequireField(sizes.empty() || !conf.has_num_slices() || conf.num_slices() == conf.size_size(),
                 "slice_conf.num_slices", "num_slices is {}, but there are {} sizes",
                 conf.num_slices(), sizes.size());
    if (sizes.empty()) {
      RequireField(length % conf.num_slices() == 0, "slice_conf.num_slices",
                   "axis {} of {} does not divide into {} equal parts; give each part's size",
                   axis(), input_shape(), conf.num_slices());
      sizes.assign(conf.num_slices(), length / conf.num_slices());
    }
    Shape part = input_shape();
    for (const int64_t size : sizes) {
      part[axis()] = size;
      AddPart(size);
      DeclareOutput(part);
    }
    RequireField(total() == length, "slice_conf.size",
                 "the sizes add up to {}, but axis {} of {} is {}", total(), axis(), input_shape(),
                 length);
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    for (size_t i = 0; i < num_outputs(); ++i) ops::Copy(Part(input(), i), {output(i)});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const Sink dx = input_grad();
    for (size_t i = 0; i < num_outputs(); ++i) {
      ops::Copy(output_grad(i), {Part(dx.tensor, i), dx.write});
    }
  }
};

/// Reads each sample, in row-major order, as another shape. kFlatten is a reshape to one axis.
class ReshapeLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const Shape flat = Flattened(input_shape());
    if (proto.type() == kFlatten) {
      DeclareOutput(flat);
      return;
    }
    const auto& sizes = proto.reshape_conf().shape();
    RequireField(!sizes.empty(), "reshape_conf", "it needs reshape_conf {{ shape: [...] }}");
    Shape written;
    Shape sample;
    for (const int32_t size : sizes) {
      written.push_back(size);
      sample.push_back(size < 0 ? 1 : size);
    }
    if (std::ranges::count(sizes, -1) == 1 && sample.elements() > 0) {
      sample[std::ranges::find(sizes, -1) - sizes.begin()] = flat[1] / sample.elements();
    }
    RequireField(sample.elements() == flat[1] && std::ranges::count(sizes, -1) <= 1,
                 "reshape_conf.shape",
                 "a sample {} has {} values, which do not fill the shape {}; leave the batch out, "
                 "and write -1 at most once",
                 input_shape().Sample(), flat[1], written);
    DeclareOutput(sample.Batch(flat[0]));
  }

  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  int partition_dimension() const override {
    return ToProto().type() == kFlatten && input_shape().rank() > 1 ? 1 : 0;
  }
  int64_t partition_units() const override { return input_shape()[1]; }

  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .output = MemoryUse::Output::kView,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  // Where the net has made the two tensors one, these copy nothing.
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Copy(input().Reshape(shape()), {output()});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::Copy(output_grad().Reshape(input_shape()), input_grad());
  }
};

/// Crops, flips and scales images on their way from an input.
class ImagePreprocessLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const RGBImageProto& conf = proto.rgbimage_conf();
    Shape images = input_shape();
    Require(images.rank() == 4, "it takes images [batch, channels, height, width], not {}", images);
    RequireField(conf.scale() != 0, "rgbimage_conf.scale",
                 "a scale of 0 would leave nothing of the images");
    RequireField(conf.cropsize() <= std::min(images[2], images[3]), "rgbimage_conf.cropsize",
                 "cropsize is {}, but the images are {}", conf.cropsize(), images.Sample());
    if (conf.cropsize() > 0) images[2] = images[3] = conf.cropsize();
    spec_ = {.scale = conf.scale(), .mirror = conf.mirror(), .noise = NoiseOf(*this)};
    DeclareOutput(images);
  }
  bool PassesGradient(size_t /*input*/) const override { return false; }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    spec_.random = training;
    ops::Crop(spec_, input(), output());
  }

 private:
  ops::CropSpec spec_;
};

}  // namespace

void RegisterShapeLayers() {
  RegisterBuiltin<ConcatLayer>(kConcate, {.min_sources = 2, .max_sources = LayerTraits::kAny});
  RegisterBuiltin<SliceLayer>(kSlice);
  RegisterBuiltin<ReshapeLayer>(kReshape);
  RegisterBuiltin<ReshapeLayer>(kFlatten);
  RegisterBuiltin<ImagePreprocessLayer>(kImagePreprocess);
}

}  // namespace singa
