#pragma once

#include "layers/sequence/sequences.h"
#include "net/adapters.h"
#include "ops/linear/linear.h"

namespace singa {

/// Self-attention between projections. Workers that share its heads each have those rows of the
/// projections before it, and those columns of the one after it.
class MultiHeadLayer : public SequenceLayer {
 public:
  int partition_dimension() const final { return 2; }
  ConnectionType connection_type(size_t /*input*/) const final { return ConnectionType::kOneToAll; }
  bool parts_add_up() const final { return true; }

 protected:
  struct Projection {
    size_t place;  ///< That of its weight among the parameters.
    Tensor weight, bias;
  };

  const AttentionProto& conf() const { return ToProto().attention_conf(); }

  /// From the layer's features to `runs` times so many features of all the heads.
  Projection AddInputProjection(Graph& graph, const std::string& prefix, int64_t width,
                                int64_t runs = 1) const {
    return AddProjection(graph, prefix, conf().bias_term(), 0,
                         {.shape = {runs * own_features(width).size(), features()},
                          .fan_in = features(),
                          .fan_out = runs * width,
                          .feature_runs = runs});
  }

  /// From so many features of all the heads back to the layer's.
  Projection AddOutputProjection(Graph& graph, const std::string& prefix, int64_t width,
                                 bool biased) const {
    Projection out = AddProjection(graph, prefix, biased, 1,
                                   {.shape = {features(), own_features(width).size()},
                                    .fan_in = width,
                                    .fan_out = features()});
    // Of the workers' terms, each gets the bias of other features.
    if (const Interval own = biased ? own_features(features()) : Interval{0, features()};
        own.size() < features()) {
      out.bias = Concat(
          {Full({own.begin}, 0, device()), out.bias, Full({features() - own.end}, 0, device())}, 0);
    }
    return out;
  }

  /// All the layer's own parameters must have been added.
  Tensor Project(Graph& graph, const Projection& projection, const Tensor& x) const {
    return Adapted(
        graph, *this, projection.place, transposed(), x,
        ops::Linear(x, projection.weight, projection.bias, {.transposed = transposed()}));
  }

  AttentionOptions OptionsIn(const Graph& graph) const {
    return {.heads = own_features(conf().num_heads()).size(),
            .causal = conf().causal(),
            .dropout = conf().dropout_ratio(),
            .padding = PaddingIn(graph),
            .window = conf().window()};
  }

 private:
  bool transposed() const { return conf().transpose() && ToProto().type() == kAttention; }

  /// `matrix` is [outputs, inputs], and has the features of the heads along `axis`.
  Projection AddProjection(Graph& graph, const std::string& prefix, bool biased, size_t axis,
                           ParamSpec matrix) const {
    const int64_t own_outputs =
        axis == 0 || !biased ? matrix.shape[0] : own_features(features()).size();
    matrix.role = prefix + "weight";
    matrix.feature_axis = transposed() ? 1 - axis : axis;
    if (transposed()) matrix.shape = {matrix.shape[1], matrix.shape[0]};
    const size_t place = GetParams().size();
    const Tensor weight = graph.AddParam(matrix);
    if (!biased) return {place, weight, {}};
    return {place, weight,
            graph.AddParam({.role = prefix + "bias",
                            .shape = {own_outputs},
                            .feature_axis = 0,
                            .feature_runs = matrix.feature_runs})};
  }
};

}  // namespace singa
