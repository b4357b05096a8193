#include "layers/layers.h"

namespace singa {
namespace {

/// Local response normalisation across channels.
class LrnLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const LRNProto& conf = ToProto().lrn_conf();
    RequireField(conf.local_size() % 2 == 1, "lrn_conf.local_size",
                 "local_size is {}, and must be odd", conf.local_size());
    graph.AddOutput(LocalResponseNorm(graph.input(), conf.local_size(), conf.alpha(), conf.beta(),
                                      conf.knorm()));
  }
};

}  // namespace

void RegisterLrnLayer() { RegisterBuiltin<LrnLayer>(kLRN); }

}  // namespace singa
