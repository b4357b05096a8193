#include "ops/attention.h"

#include "layers/sequences.h"
#include "ops/affine.h"

namespace singa {
namespace {

/// Multi-head self-attention between two projections, with the parameters of PyTorch's.
class AttentionLayer final : public SequenceLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    RequireSequences();
    const AttentionProto& conf = proto.attention_conf();
    RequireField(features() % conf.num_heads() == 0, "attention_conf.num_heads",
                 "{} heads cannot share {} features equally", conf.num_heads(), features());
    attention_ = {.heads = conf.num_heads(), .causal = conf.causal(), .noise = NoiseOf(*this)};
    if (decoding() != nullptr) {
      Require(conf.causal(),
              "it sees later positions, so it cannot generate; train with causal: true");
      decoding()->capacity = decoding()->trained_length;
    }
    in_ = Declare("in_proj_", 3 * features());
    out_ = Declare("out_proj.", features());
    DeclareOutput(input_shape());
  }

  double flops() const override {
    return static_cast<double>(shape().elements()) *
           static_cast<double>(8 * features() + 4 * length());
  }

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
    AffineOf(out_).Forward(mixed_, output());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    AffineOf(out_).Backward(mixed_, output_grad(), GradientsOf(out_), {dmixed_});
    attention_.Backward(Split(projected_), dmixed_, Split(dprojected_), pairs_);
    AffineOf(in_).Backward(input(), dprojected_, GradientsOf(in_), input_grad());
  }

 private:
  struct Projection {
    Param* weight = nullptr;
    Param* bias = nullptr;
  };

  Projection Declare(const std::string& prefix, int64_t outputs) {
    const AttentionProto& conf = ToProto().attention_conf();
    return {
        DeclareParam(
            {.role = prefix + "weight",
             .shape = conf.transpose() ? Shape{features(), outputs} : Shape{outputs, features()},
             .fan_in = features(),
             .fan_out = outputs}),
        conf.bias_term() ? DeclareParam({.role = prefix + "bias", .shape = {outputs}}) : nullptr};
  }
  ops::Affine AffineOf(const Projection& projection) const {
    return {projection.weight->data(), DataOf(projection.bias),
            ToProto().attention_conf().transpose()};
  }
  ops::Affine::Gradients GradientsOf(const Projection& projection) const {
    return {param_grad(projection.weight), param_grad(projection.bias)};
  }

  Tensor Part(const Tensor& x, int64_t index) const {
    return x.Slice(2, index * features(), (index + 1) * features());
  }
  ops::Attention::Operands Split(const Tensor& x) const {
    return {Part(x, 0), Part(x, 1), Part(x, 2)};
  }

  void Divide(ops::Carver& saved, ops::Carver& scratch) {
    const Shape all{batch(), length(), 3 * features()};
    projected_ = saved.Take(all);
    mixed_ = saved.Take(shape());
    const int64_t pairs =
        attention_.ScratchSize(batch(), length(), cached() ? decoding()->capacity : length());
    pairs_ = scratch.Take({needs_backward() ? 2 : 1, pairs});
    if (!needs_backward()) return;
    dprojected_ = scratch.Take(all);
    dmixed_ = scratch.Take(shape());
  }

  ops::Attention attention_;
  Projection in_, out_;
  Tensor projected_, mixed_, pairs_, dprojected_, dmixed_;  // In the workspace.
  Tensor cache_;                                            // The keys and values of a text so far.
};

}  // namespace

void RegisterAttentionLayer() {
  RegisterBuiltin<AttentionLayer>(kAttention, {.max_sources = 2, .per_position = true});
}

}  // namespace singa
