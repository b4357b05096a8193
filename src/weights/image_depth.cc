#include "weights/image_depth.h"

#include "data/catalog.h"
#include "data/format.h"
#include "net/layer_state.h"

namespace singa {
namespace {

constexpr const char* kDeepImagesKey = "singa.deep_images";

}  // namespace

void StoreImageDepth(const NeuralNet& train_net, io::TensorFile& model) {
  for (const Layer* layer : WholeLayersOf(train_net)) {
    if (!data::ReadsImageFiles(layer->ToProto())) continue;
    const auto files = train_net.setup().data->Find(layer->ToProto());
    if (files != nullptr && files->info().dtype == DType::kFloat32)
      model.metadata[kDeepImagesKey] = "true";
  }
}

bool HasDeepImages(const io::TensorFile& model) { return model.metadata.contains(kDeepImagesKey); }

}  // namespace singa
