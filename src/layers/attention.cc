#include "ops/kernels/attention.h"

#include <utility>

#include "layers/sequences.h"
#include "net/mixed_inputs.h"
#include "ops/kernels/affine.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa {
namespace {

/// Multi-head self-attention between two projections, with the parameters of PyTorch's.
/// Workers that share its heads each have those rows of the first projection, and those columns of
/// the second.
///
/// In bf16 it uses the device's fused kernel where there is one. Otherwise only the projections
/// work in bfloat16, and the attention between them in float32.
class AttentionLayer final : public SequenceLayer, public MixedInputs {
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
    if (decode_state() != nullptr) {
      Require(conf.causal(),
              "it sees later positions, so it cannot generate; train with causal: true");
      decode_state()->capacity = decode_state()->trained_length;
    }
    in_ = Declare("in_proj_", {3 * width(), features()}, 0, 3);
    out_ = Declare("out_proj.", {features(), width()}, 1, 1);
    DeclareOutput(input_shape());
  }

  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  DType InputType(size_t input, DType /*offered*/) const override {
    return input == 0 ? dtype() : DType::kFloat32;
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
      cache_ =
          decode_state()->Kept(name(), {1, decode_state()->capacity, 2 * features()}, device());
    if (MayFuse()) {
      fused_ = ops::AttentionPlan::Make(
          *device(), {batch(), length(), attention_.heads, width() / attention_.heads,
                      attention_.causal, needs_backward()});
    }
    ops::WorkspaceAllocator saved;
    ops::WorkspaceAllocator scratch;
    Divide(saved, scratch);
    return {.backward_outputs = false,
            .obeys_sinks = true,
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = saved.bytes()};
  }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    ops::WorkspaceAllocator saved(workspace().saved);
    ops::WorkspaceAllocator scratch(workspace().scratch);
    Divide(saved, scratch);
    for (const Projection* projection : {&in_, &out_}) {
      ops::Copy(projection->weight->data(), {projection->affine.weight});
      ops::Copy(DataOf(projection->bias), {projection->affine.bias});
    }
    in_.affine.Forward(input(), projected_);
    if (fused_) {
      fused_->Forward(projected_, mixed_, fused_workspace_);
    } else {
      Attend(training);
    }
    ops::Affine out = out_.affine;
    // Of the terms, each gets the bias of other features.
    const Tensor part_of_bias = width() < features() ? std::exchange(out.bias, {}) : Tensor();
    out.Forward(mixed_, output());
    if (part_of_bias.defined()) ops::Copy(part_of_bias, {Own(output()), Write::kAdd});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    out_.affine.Backward(mixed_, output_grad(), {param_grad(out_.weight)}, {dmixed_});
    ops::Copy(Own(output_grad()), param_grad(out_.bias));
    if (fused_) {
      fused_->Backward(projected_, mixed_, dmixed_, dprojected_, fused_workspace_);
    } else {
      ops::Copy(projected_, {float_projected_});
      attention_.Backward(Split(float_projected_), dmixed_, Split(float_dprojected_), pairs_);
      ops::Copy(float_dprojected_, {dprojected_});
    }
    in_.affine.Backward(input(), dprojected_, {param_grad(in_.weight), param_grad(in_.bias)},
                        input_grad());
  }

 private:
  struct Projection {
    Param* weight = nullptr;
    Param* bias = nullptr;
    ops::Affine affine = {};  ///< With the parameters, or their saved copies in bfloat16.
  };

  /// A fused kernel would draw other dropout masks than every other device does.
  bool MayFuse() const {
    const NetSetup& net = node().context->options;
    const bool drops =
        net.phase == NetPhase::kTrain && ToProto().attention_conf().dropout_ratio() > 0;
    return dtype() == DType::kBFloat16 && net.fuse && !net.shapes_only && !drops && !cached() &&
           srclayers().size() == 1;
  }

  /// From projected_ to mixed_, without a fused kernel.
  void Attend(bool training) {
    attention_.dropout = training ? ToProto().attention_conf().dropout_ratio() : 0;
    attention_.padding = padding();
    ops::Copy(projected_, {float_projected_});
    ops::Attention::Operands operands = Split(float_projected_);
    if (cached()) {
      const int64_t first = decode_state()->position;
      const Tensor known = cache_.Slice(1, 0, first + length());
      ops::Copy(projected_.Slice(2, features(), 3 * features()),
                {known.Slice(1, first, first + length())});
      operands = {operands.queries, Part(known, 0), Part(known, 1)};
    }
    attention_.Forward(operands, float_mixed_, pairs_);
    ops::Copy(float_mixed_, {mixed_});
  }

  /// The number of features in its own heads.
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

  Tensor Part(const Tensor& x, int64_t index) const {
    return x.Slice(2, index * width(), (index + 1) * width());
  }
  ops::Attention::Operands Split(const Tensor& x) const {
    return {Part(x, 0), Part(x, 1), Part(x, 2)};
  }

  void Divide(ops::WorkspaceAllocator& saved, ops::WorkspaceAllocator& scratch) {
    const bool narrow = dtype() == DType::kBFloat16;
    const auto operand = [&](const Param* param) {
      return narrow && param != nullptr ? saved.Take(param->shape(), dtype()) : DataOf(param);
    };
    for (Projection* projection : {&in_, &out_}) {
      projection->affine = {operand(projection->weight), operand(projection->bias),
                            ToProto().attention_conf().transpose()};
    }
    const Shape all{batch(), length(), 3 * width()};
    const Shape own{batch(), length(), width()};
    projected_ = saved.Take(all, dtype());
    mixed_ = saved.Take(own, dtype());
    if (needs_backward()) {
      dprojected_ = scratch.Take(all, dtype());
      dmixed_ = scratch.Take(own, fused_ ? dtype() : DType::kFloat32);
    }
    if (fused_) {
      fused_workspace_ = {scratch.TakeBytes(fused_->scratch_bytes()),
                          saved.TakeBytes(fused_->saved_bytes())};
      return;
    }
    const int64_t pairs =
        attention_.ScratchSize(batch(), length(), cached() ? decode_state()->capacity : length());
    pairs_ = scratch.Take({needs_backward() ? 2 : 1, pairs});
    float_projected_ = narrow ? scratch.Take(all) : projected_;
    float_mixed_ = narrow ? scratch.Take(own) : mixed_;
    float_dprojected_ = narrow && needs_backward() ? scratch.Take(all) : dprojected_;
  }

  ops::Attention attention_;
  std::unique_ptr<ops::AttentionPlan> fused_;
  Interval own_;  // The features of its heads.
  Projection in_, out_;
  Tensor cache_;  // The keys and values of a text so far.

  // These are in the workspace. In a float32 layer, each `float_` tensor is its namesake.
  Tensor projected_, mixed_, dprojected_, dmixed_;
  Tensor float_projected_, float_mixed_, float_dprojected_, pairs_;
  Workspace fused_workspace_;
};

}  // namespace

void RegisterAttentionLayer() {
  RegisterBuiltin<AttentionLayer>(kAttention, {.max_sources = 2, .per_position = true});
}

}  // namespace singa
