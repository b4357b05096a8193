#include <algorithm>

#include "layers/layers.h"
#include "ops/image/crop.h"

namespace singa {
namespace {

/// Crops, flips and scales images on their way from an input.
class ImagePreprocessLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const RGBImageProto& conf = ToProto().rgbimage_conf();
    const Shape& images = input_shape();
    RequireField(conf.scale() != 0, "rgbimage_conf.scale",
                 "a scale of 0 would leave nothing of the images");
    RequireField(images.rank() != 4 || conf.cropsize() <= std::min(images[2], images[3]),
                 "rgbimage_conf.cropsize", "cropsize is {}, but the images are {}", conf.cropsize(),
                 images.Sample());
    graph.AddOutput(ops::RandomCrop(graph.input(), conf.cropsize(), conf.scale(), conf.mirror()));
  }
};

}  // namespace

void RegisterImagePreprocessLayer() { RegisterBuiltin<ImagePreprocessLayer>(kImagePreprocess); }

}  // namespace singa
