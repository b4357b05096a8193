#include "layers/sequence/multi_head_layer.h"
#include "ops/norm/layer_norm.h"
#include "ops/sequence/rope.h"

namespace singa {
namespace {

/// Grouped-query self-attention, by default with rotary positions, with the parameters of
/// transformers' Llama.
class GroupedAttentionLayer final : public MultiHeadLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    const int64_t size = HeadSize();
    const int64_t width = conf().num_heads() * size;
    const Projection q = AddInputProjection(graph, "q_proj.", width);
    const Projection k = AddInputProjection(graph, "k_proj.", partition_units() * size);
    const Projection v = AddInputProjection(graph, "v_proj.", partition_units() * size);
    const Projection out =
        AddOutputProjection(graph, "o_proj.", width,
                            conf().has_output_bias() ? conf().output_bias() : conf().bias_term());
    const Tensor q_norm = AddNorm(graph, "q_norm.weight", size);
    const Tensor k_norm = AddNorm(graph, "k_norm.weight", size);

    const Tensor x = graph.input();
    const Tensor frequencies = conf().rotary() ? Frequencies(size) : Tensor();
    const auto placed = [&](const Projection& projection, const Tensor& norm) {
      Tensor y = Project(graph, projection, x);
      if (norm.defined()) y = ops::RmsNormOfHeads(y, norm, conf().qk_norm_epsilon());
      return conf().rotary() ? Rope(y, frequencies) : y;
    };
    const Tensor queries = placed(q, q_norm);
    const Tensor keys = placed(k, k_norm);
    const Tensor values = Project(graph, v, x);
    graph.AddOutput(Project(graph, out, Attention(queries, keys, values, OptionsIn(graph))));
  }

  int64_t partition_units() const override {
    return conf().has_num_kv_heads() ? conf().num_kv_heads() : conf().num_heads();
  }

 private:
  int64_t HeadSize() const {
    const int64_t heads = conf().num_heads();
    RequireField(heads % partition_units() == 0, "attention_conf.num_kv_heads",
                 "{} heads cannot share {} heads of keys equally", heads, partition_units());
    RequireField(conf().has_head_size() || features() % heads == 0, "attention_conf.num_heads",
                 "{} heads cannot share {} features equally", heads, features());
    const int64_t size = conf().has_head_size() ? conf().head_size() : features() / heads;
    RequireField(size % 2 == 0 || !conf().rotary(), "attention_conf",
                 "rotary positions turn pairs of features, and a head has {}", size);
    return size;
  }

  Tensor AddNorm(Graph& graph, const std::string& role, int64_t size) const {
    if (!conf().has_qk_norm_epsilon()) return {};
    return graph.AddParam({.role = role, .shape = {size}, .constant = 1});
  }

  Tensor Frequencies(int64_t size) const {
    const RopeProto& rope = conf().rope();
    RequireField(rope.low_turns() < rope.high_turns(), "attention_conf.rope",
                 "low_turns is {}, and must be below high_turns, {}", rope.low_turns(),
                 rope.high_turns());
    return Tensor::FromValues(
        {size / 2},
        ops::RopeFrequencies({rope.theta(), rope.factor(), rope.original_length(), rope.low_turns(),
                              rope.high_turns()},
                             size),
        device());
  }
};

}  // namespace

void RegisterGroupedAttentionLayer() {
  LayerKind& kind = RegisterBuiltin<GroupedAttentionLayer>(
      kGroupedAttention, {.max_sources = 2, .per_position = true});
  kind.takes_padding = kind.attends = true;
}

}  // namespace singa
