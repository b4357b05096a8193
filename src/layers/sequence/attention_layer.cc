#include "layers/sequence/sequences.h"
#include "ops/linear/linear.h"
#include "ops/sequence/attention.h"

namespace singa {
namespace {

/// Multi-head self-attention between two projections, with the parameters of PyTorch's. Workers
/// that share its heads each have those rows of the first projection, and those columns of the
/// second.
class AttentionLayer final : public SequenceLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    RequireField(features() % conf().num_heads() == 0, "attention_conf.num_heads",
                 "{} heads cannot share {} features equally", conf().num_heads(), features());
    const int64_t width = own_features(features()).size();
    const Projection in = AddProjection(graph, "in_proj_", {3 * width, features()}, 0, 3);
    const Projection out = AddProjection(graph, "out_proj.", {features(), width}, 1, 1);
    const ops::LinearOptions stored{.transposed = conf().transpose()};
    const Tensor mixed =
        ops::PackedAttention(ops::Linear(graph.input(), in.weight, in.bias, stored),
                             {.heads = own_features(conf().num_heads()).size(),
                              .causal = conf().causal(),
                              .dropout = conf().dropout_ratio(),
                              .padding = PaddingIn(graph)});
    graph.AddOutput(ops::Linear(mixed, out.weight, AmongZeros(out.bias), stored));
  }

  int partition_dimension() const override { return 2; }
  int64_t partition_units() const override { return conf().num_heads(); }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
  bool parts_add_up() const override { return true; }

 private:
  struct Projection {
    Tensor weight, bias;
  };

  const AttentionProto& conf() const { return ToProto().attention_conf(); }

  /// `matrix` is [outputs, inputs], and has the features of the heads `runs` times along `axis`.
  Projection AddProjection(Graph& graph, const std::string& prefix, const Shape& matrix,
                           size_t axis, int64_t runs) const {
    return {graph.AddParam({.role = prefix + "weight",
                            .shape = conf().transpose() ? Shape{matrix[1], matrix[0]} : matrix,
                            .fan_in = features(),
                            .fan_out = runs * features(),
                            .feature_axis = conf().transpose() ? 1 - axis : axis,
                            .feature_runs = runs}),
            conf().bias_term() ? graph.AddParam({.role = prefix + "bias",
                                                 .shape = {matrix[axis]},
                                                 .feature_axis = 0,
                                                 .feature_runs = runs})
                               : Tensor()};
  }

  /// Of the workers' terms, each gets the bias of other features.
  Tensor AmongZeros(const Tensor& bias) const {
    const Interval own = own_features(features());
    if (!bias.defined() || own.size() == features()) return bias;
    return Concat({Full({own.begin}, 0, device()), bias, Full({features() - own.end}, 0, device())},
                  0);
  }
};

}  // namespace

void RegisterAttentionLayer() {
  LayerKind& kind =
      RegisterBuiltin<AttentionLayer>(kAttention, {.max_sources = 2, .per_position = true});
  kind.takes_padding = kind.attends = true;
}

}  // namespace singa
