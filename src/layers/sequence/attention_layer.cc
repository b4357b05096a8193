#include "layers/sequence/multi_head_layer.h"
#include "ops/attention/attention.h"

namespace singa {
namespace {

/// Multi-head self-attention with the parameters of PyTorch's.
class AttentionLayer final : public MultiHeadLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    RequireField(features() % conf().num_heads() == 0, "attention_conf.num_heads",
                 "{} heads cannot share {} features equally", conf().num_heads(), features());
    const Projection in = AddInputProjection(graph, "in_proj_", features(), 3);
    const Projection out = AddOutputProjection(graph, "out_proj.", features(), conf().bias_term());
    const Tensor qkv = Project(graph, in, graph.input());
    graph.AddOutput(Project(graph, out, ops::AttentionOfQkv(qkv, OptionsIn(graph))));
  }

  int64_t partition_units() const override { return conf().num_heads(); }
};

}  // namespace

void RegisterAttentionLayer() {
  LayerKind& kind =
      RegisterBuiltin<AttentionLayer>(kAttention, {.max_sources = 2, .per_position = true});
  kind.takes_padding = kind.attends = true;
}

}  // namespace singa
