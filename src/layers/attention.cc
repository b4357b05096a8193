#include "ops/attention.h"

#include <utility>

#include "layers/sequences.h"
#include "ops/affine.h"

namespace singa {
namespace {

/// Multi-head self-attention between two projections, with the parameters of PyTorch's.
/// Workers that share its heads each have those rows of the first projection, and those columns of
/// the second.
class AttentionLayer final : public SequenceLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    node().prepares_dry = true;
    RequireSequences();
    const AttentionProto& conf = proto.attention_conf();
    RequireField(features() % conf.num_heads() == 0, "attention_conf.num_heads",
                 "{} heads cannot share {} features equally", conf.num_heads(), features());
    const Interval heads = own_features(conf.num_heads());
    attention_ = {.heads = heads.size(),
                  .causal = conf.causal(),
                  .noise = NoiseOf(*this),
                  .heads_before = heads.begin,
                  .heads_after = conf.num_heads() - heads.end};
    own_ = own_features(features());
    if (decoding() != nullptr) {
      Require(conf.causal(),
              "it sees later positions, so it cannot generate; train with causal: true");
      decoding()->capacity = decoding()->trained_length;
    }
    in_ = Declare("in_proj_", {3 * width(), features()}, 0, 3);
    out_ = Declare("out_proj.", {features(), width()}, 1, 1);
    DeclareOutput(input_shape());
  }

  double flops() const override {
    return static_cast<double>(batch() * length() * width()) *
           static_cast<double>(8 * features() + 4 * length());
  }

  int partition_dimension() const override { return 2; }
  int64_t partition_units() const override { return attention_.heads; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
  bool parts_add_up() const override { return true; }

  MemoryUse Prepare() override {
    if (cached())
      cache_ = decoding()->Kept(name(), {1, decoding()->capacity, 2 * features()}, device());
    ops::Carver saved;
    ops::Carver scratch;
    Divide(saved, scratch);
    return {.backward_outputs = false,
            .obeys_sinks = true,
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = saved.bytes()};
  }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    ops::Carver saved(workspace().saved);
    ops::Carver scratch(workspace().scratch);
    Divide(saved, scratch);
    attention_.dropout = training ? ToProto().attention_conf().dropout_ratio() : 0;
    attention_.padding = padding();

    AffineOf(in_).Forward(input(), projected_);
    ops::Attention::Operands operands = Split(projected_);
    if (cached()) {
      const int64_t first = decoding()->position;
      const Tensor known = cache_.Slice(1, 0, first + length());
      ops::Copy(projected_.Slice(2, features(), 3 * features()),
                {known.Slice(1, first, first + length())});
      operands = {operands.queries, Part(known, 0), Part(known, 1)};
    }
    attention_.Forward(operands, mixed_, pairs_);
    ops::Affine out = AffineOf(out_);
    // Of the terms, each gets the bias of other features.
    const Tensor part_of_bias = width() < features() ? std::exchange(out.bias, {}) : Tensor();
    out.Forward(mixed_, output());
    if (part_of_bias.defined()) ops::Copy(part_of_bias, {Own(output()), Write::kAdd});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    AffineOf(out_).Backward(mixed_, output_grad(), {param_grad(out_.weight)}, {dmixed_});
    ops::Copy(Own(output_grad()), param_grad(out_.bias));
    attention_.Backward(Split(projected_), dmixed_, Split(dprojected_), pairs_);
    AffineOf(in_).Backward(input(), dprojected_, GradientsOf(in_), input_grad());
  }

 private:
  struct Projection {
    Param* weight = nullptr;
    Param* bias = nullptr;
  };

  /// That of its own heads.
  int64_t width() const { return own_.size(); }
  Tensor Own(const Tensor& y) const { return ops::AsRows(y).Slice(1, own_.begin, own_.end); }

  /// `matrix` is [outputs, inputs], and has the features of the heads `runs` times along `axis`.
  Projection Declare(const std::string& prefix, const Shape& matrix, size_t axis, int64_t runs) {
    const AttentionProto& conf = ToProto().attention_conf();
    return {DeclareParam({.role = prefix + "weight",
                          .shape = conf.transpose() ? Shape{matrix[1], matrix[0]} : matrix,
                          .fan_in = features(),
                          .fan_out = runs * features(),
                          .feature_axis = conf.transpose() ? 1 - axis : axis,
                          .feature_runs = runs}),
            conf.bias_term() ? DeclareParam({.role = prefix + "bias",
                                             .shape = {runs * width()},
                                             .feature_axis = 0,
                                             .feature_runs = runs})
                             : nullptr};
  }
  ops::Affine AffineOf(const Projection& projection) const {
    return {projection.weight->data(), DataOf(projection.bias),
            ToProto().attention_conf().transpose()};
  }
  ops::Affine::Gradients GradientsOf(const Projection& projection) const {
    return {param_grad(projection.weight), param_grad(projection.bias)};
  }

  Tensor Part(const Tensor& x, int64_t index) const {
    return x.Slice(2, index * width(), (index + 1) * width());
  }
  ops::Attention::Operands Split(const Tensor& x) const {
    return {Part(x, 0), Part(x, 1), Part(x, 2)};
  }

  void Divide(ops::Carver& saved, ops::Carver& scratch) {
    const Shape all{batch(), length(), 3 * width()};
    const Shape own{batch(), length(), width()};
    projected_ = saved.Take(all);
    mixed_ = saved.Take(own);
    const int64_t pairs =
        attention_.ScratchSize(batch(), length(), cached() ? decoding()->capacity : length());
    pairs_ = scratch.Take({needs_backward() ? 2 : 1, pairs});
    if (!needs_backward()) return;
    dprojected_ = scratch.Take(all);
    dmixed_ = scratch.Take(own);
  }

  ops::Attention attention_;
  Interval own_;  // The features of its heads.
  Projection in_, out_;
  Tensor projected_, mixed_, pairs_, dprojected_, dmixed_;  // In the workspace.
  Tensor cache_;                                            // The keys and values of a text so far.
};

}  // namespace

void RegisterAttentionLayer() {
  RegisterBuiltin<AttentionLayer>(kAttention, {.max_sources = 2, .per_position = true});
}

}  // namespace singa
