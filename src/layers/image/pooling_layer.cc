#include "layers/image/windows.h"

namespace singa {
namespace {

/// y = the maximum or the average of each window, channel by channel.
class PoolingLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const PoolingProto& conf = ToProto().pooling_conf();
    const Tensor x = AsImages(graph.input());
    auto options = StrideAndPaddingOf<PoolingOptions>(conf);
    options.kernel = KernelOf(conf);
    if (conf.global() && x.shape().rank() == 4)
      options = {.kernel = {x.shape()[2], x.shape()[3]}, .stride = {1, 1}};
    options.ceil_mode = conf.ceil_mode();
    options.count_padding = conf.count_padding();
    graph.AddOutput(conf.pool() == PoolingProto::AVG ? AveragePool(x, options)
                                                     : MaxPool(x, options));
  }
  int partition_dimension() const override { return 1; }
};

}  // namespace

void RegisterPoolingLayer() { RegisterBuiltin<PoolingLayer>(kPooling); }

}  // namespace singa
