#include "layers/image/windows.h"

namespace singa {
namespace {

class ResizeLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const ResizeProto& conf = ToProto().resize_conf();
    const Tensor x = AsImages(graph.input());
    Require(x.shape().rank() == 4, "it takes images [channels, height, width], not {}",
            x.shape().Sample());
    RequireField(conf.size().empty() || conf.size_size() == 2, "resize_conf.size",
                 "size needs a height and a width, as in [128, 128]");
    const auto side = [&](int axis) -> int64_t {
      if (!conf.size().empty()) return conf.size(axis);
      return static_cast<int64_t>(conf.scale() * static_cast<float>(x.shape()[2 + axis]));
    };
    graph.AddOutput(Resize(x, {side(0), side(1)},
                           {conf.method() == ResizeProto::kNearest, conf.align_corners()}));
  }
};

}  // namespace

void RegisterResizeLayer() { RegisterBuiltin<ResizeLayer>(kResize); }

}  // namespace singa
