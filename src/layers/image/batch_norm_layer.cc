#include "layers/layers.h"
#include "ops/kernels/normalization.h"

namespace singa {
namespace {

class BatchNormLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    ops::RequireChannels(input_shape());
    const auto add = [&](const char* role, float constant, bool statistic) {
      return graph.AddParam({.role = role,
                             .shape = {input_shape()[1]},
                             .constant = constant,
                             .statistic = statistic,
                             .feature_axis = 0});
    };
    const Tensor weight = add("weight", 1, false);
    const Tensor bias = add("bias", 0, false);
    const Tensor mean = add("running_mean", 0, true);
    const Tensor variance = add("running_var", 1, true);
    const BatchNormProto& conf = ToProto().batchnorm_conf();
    graph.AddOutput(
        BatchNorm(graph.input(), weight, bias, mean, variance, {conf.epsilon(), conf.momentum()}));
  }
  int partition_dimension() const override { return 1; }
};

}  // namespace

void RegisterBatchNormLayer() {
  RegisterBuiltin<BatchNormLayer>(kBatchNorm).normalizes_batches = true;
}

}  // namespace singa
