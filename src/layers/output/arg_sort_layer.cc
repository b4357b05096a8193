#include "layers/layers.h"
#include "ops/reduce/top_k.h"

namespace singa {
namespace {

class ArgSortLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const int64_t values = input_shape().Sample().elements();
    const int64_t wanted = ToProto().argsort_conf().topk();
    RequireField(wanted <= values, "argsort_conf.topk", "topk is {}, but there are {} values",
                 wanted, values);
    graph.AddOutput(ops::TopKPositions(graph.input(), wanted));
  }
};

}  // namespace

void RegisterArgSortLayer() { RegisterBuiltin<ArgSortLayer>(kArgSort); }

}  // namespace singa
