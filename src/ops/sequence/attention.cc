#include "ops/sequence/attention.h"

#include <limits>

#include "ops/apply.h"
#include "ops/kernels/attention.h"
#include "ops/layer_scope.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/sequence/padding.h"

namespace singa {
namespace ops {
namespace {

/// Its inputs are the queries, keys and values, packed or apart, and optionally marks of padding.
/// In bfloat16 it uses the device's fused kernel where there is one, and otherwise works in
/// float32.
class AttentionOp final : public Op {
 public:
  struct Spec {
    Attention kernel;
    size_t parts = 3;     ///< How many inputs hold the queries, keys and values.
    bool trains = false;  ///< Whether the net is one for training.
    /// [1, capacity, 2 * width] for the keys and values of a text that is being generated.
    Tensor cache = {};
    const int64_t* position = nullptr;  ///< How many positions the cache holds.
  };

  explicit AttentionOp(Spec spec) : spec_(std::move(spec)) {}

  OpTraits traits() const override {
    using Effect = OpTraits::Effect;
    const Effect drawn = spec_.kernel.dropout > 0 ? Effect::kVaries : Effect::kNone;
    return {.name = "Attention",
            .mixed_dtype = spec_.parts == 1 ? std::optional<DType>() : DType::kFloat32,
            .effect = spec_.cache.defined() ? Effect::kWrites : drawn};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return WithFloatWeights(input, own);
  }
  bool PassesGradient(size_t input) const override { return input < spec_.parts; }
  double flops(const OpContext& context) const override {
    return 4 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(KeyCount(context));
  }

  OpMemory EstimateMemory(const OpContext& context) override {
    WorkspaceAllocator scratch;
    Divide(context, scratch);
    return {.reads_outputs = fused_ != nullptr,
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = fused_ ? fused_->saved_bytes() : 0};
  }
  std::string kernels() const override { return fused_ ? "fused" : "blocked"; }

  OpMemory Prepare(const OpContext& context) override {
    // A fused kernel would draw other dropout masks than every other device does.
    const bool drops = spec_.trains && spec_.kernel.dropout > 0;
    if (context.dtype() == DType::kBFloat16 && context.may_fuse && !drops &&
        !spec_.cache.defined() && !IsPadded(context)) {
      const Shape& y = context.output_shape();
      const int64_t heads = spec_.kernel.heads;
      fused_ = AttentionPlan::Make(*context.device, {y[0], y[1], heads, y[2] / heads,
                                                     spec_.kernel.causal, context.backward});
    }
    for (size_t i = 0; i < spec_.parts; ++i) {
      overwrites_[i] =
          context.wants_grad(i) && context.inputs[i].write == Write::kOverwrite && !Widens(context);
    }
    return EstimateMemory(context);
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    if (fused_) {
      fused_->Forward(context.input(), buffers.y, {buffers.pairs, context.workspace.saved});
      return;
    }
    Copy(context.input(), {buffers.x[0]});
    Attention::Operands operands = OperandsIn(buffers.x);
    if (spec_.cache.defined()) Remember(operands);
    KernelOf(context).Forward(operands, buffers.y, buffers.pairs);
    Copy(buffers.y, {context.output()});
  }

  void Backward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    if (fused_) {
      fused_->Backward(context.input(), buffers.y, context.output_grad(), buffers.dx[0],
                       {buffers.pairs, context.workspace.saved});
    } else {
      const Tensor& dy = Widens(context) ? buffers.y : context.output_grad();
      Copy(context.input(), {buffers.x[0]});
      Copy(context.output_grad(), {dy});
      KernelOf(context).Backward(OperandsIn(buffers.x), dy, OperandsIn(buffers.dx), buffers.pairs);
    }
    for (size_t i = 0; i < spec_.parts; ++i) Copy(buffers.dx[i], context.input_grad(i));
  }

  onnx::Names Export(onnx::Writer& out) const override;

 private:
  using Parts = std::array<Tensor, 3>;

  /// Each is an operand itself where the kernel can use that, and otherwise in the scratch.
  struct Buffers {
    Parts x, dx;
    Tensor y, pairs;
  };

  bool IsPadded(const OpContext& context) const { return context.inputs.size() > spec_.parts; }
  bool Widens(const OpContext& context) const {
    return !fused_ && context.dtype() == DType::kBFloat16;
  }
  int64_t KeyCount(const OpContext& context) const {
    return context.input_shape(spec_.parts - 1)[1];
  }

  Buffers Divide(const OpContext& context, WorkspaceAllocator& scratch) const {
    const Shape& y = context.output_shape();
    Buffers buffers{.y = Widens(context) ? scratch.Take(y) : context.output()};
    for (size_t i = 0; i < spec_.parts; ++i) {
      const Operand& x = context.inputs[i];
      buffers.x[i] = Widens(context) ? scratch.Take(x.shape) : x.data;
      if (!context.backward) continue;
      buffers.dx[i] = overwrites_[i]
                          ? x.grad
                          : scratch.Take(x.shape, fused_ ? context.dtype() : DType::kFloat32);
    }
    const int64_t keys = spec_.cache.defined() ? spec_.cache.shape()[1] : KeyCount(context);
    buffers.pairs =
        fused_
            ? scratch.TakeBytes(fused_->scratch_bytes())
            : scratch.Take({context.backward ? 2 : 1, spec_.kernel.ScratchSize(y[0], y[1], keys)});
    return buffers;
  }

  Attention KernelOf(const OpContext& context) const {
    Attention kernel = spec_.kernel;
    if (!context.training) kernel.dropout = 0;
    if (IsPadded(context)) kernel.padding = Padding(context.input(spec_.parts));
    return kernel;
  }

  Attention::Operands OperandsIn(const Parts& x) const {
    if (spec_.parts == 3) return {x[0], x[1], x[2]};
    const int64_t width = x[0].shape()[2] / 3;
    const auto part = [&](int64_t i) { return x[0].Slice(2, i * width, (i + 1) * width); };
    return {part(0), part(1), part(2)};
  }

  /// Adds the keys and values to the cache, and replaces them by all that it holds.
  void Remember(Attention::Operands& operands) const {
    const int64_t first = *spec_.position;
    const int64_t end = first + operands.keys.shape()[1];
    const int64_t width = operands.keys.shape()[2];
    int64_t column = 0;
    for (Tensor* part : {&operands.keys, &operands.values}) {
      const Tensor known = spec_.cache.Slice(1, 0, end).Slice(2, column, column + width);
      Copy(*part, {known.Slice(1, first, end)});
      *part = known;
      column += width;
    }
  }

  Spec spec_;
  std::unique_ptr<AttentionPlan> fused_;
  std::array<bool, 3> overwrites_ =
      {};  // Whether the kernel writes that gradient where it belongs.
};

onnx::Names AttentionOp::Export(onnx::Writer& out) const {
  const Shape& y = out.OutputShape();
  const int64_t heads = spec_.kernel.heads;
  const int64_t keys = KeyCount(out.op());
  const int64_t depth = y[2] / heads;
  const onnx::Names parts =
      spec_.parts == 3 ? out.Inputs()
                       : out.AddWithOutputs(3, "Split", {out.Input()}, {{"axis", int64_t{2}}});
  const auto by_head = [&](size_t part, const onnx::Ints& order) {
    return out.Transpose(out.Reshape(parts[part], {y[0], part == 0 ? y[1] : keys, heads, depth}),
                         order);
  };
  // The scores are [batch, heads, queries, keys].
  std::string scores = out.Add("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})});
  scores = out.Add("Mul", {scores, out.Real(1 / std::sqrt(static_cast<float>(depth)))});

  std::string seen;
  if (spec_.kernel.causal)
    seen = out.Add("LessOrEqual", {out.Positions({keys}), out.Positions({y[1], 1}, keys - y[1])});
  if (IsPadded(out.op())) {
    const std::string real =
        out.Reshape(ExportRealPositions(out, spec_.parts, keys), {y[0], 1, 1, keys});
    seen = seen.empty() ? real : out.Add("And", {seen, real});
  }
  if (!seen.empty())
    scores = out.Add("Where", {seen, scores, out.Real(std::numeric_limits<float>::lowest())});
  std::string weights = out.Add("Softmax", {scores});
  // A query that sees no key gets zeros.
  if (IsPadded(out.op())) weights = out.Add("Where", {seen, weights, out.Real(0)});
  const std::string mixed = out.Add("MatMul", {weights, by_head(2, {0, 2, 1, 3})});
  return {out.Reshape(out.Transpose(mixed, {0, 2, 1, 3}), y)};
}

/// `y` is the shape of the queries and of the result.
AttentionOp::Spec AttentionSpecOf(const Shape& y, const Shape& keys,
                                  const AttentionOptions& options) {
  Require(options.heads > 0 && y[2] % options.heads == 0,
          "{} heads cannot share {} features equally", options.heads, y[2]);
  Require(options.dropout >= 0 && options.dropout < 1, "the dropout ratio {} is not in [0, 1)",
          options.dropout);
  if (options.padding.defined()) RequirePadding(keys, options.padding.shape(), "`padding`");
  AttentionOp::Spec spec{{options.heads, options.causal, options.dropout}};
  if (options.dropout > 0) {
    LayerScope& layer = CurrentLayer("Attention with dropout");
    const RandomStream stream = layer.NextStream("noise", {y[0], options.heads});
    spec.trains = layer.trains();
    spec.kernel.noise = stream.noise();
    spec.kernel.heads_before = stream.first_feature;
    spec.kernel.heads_after = stream.whole[1] - stream.first_feature - options.heads;
  }
  LayerScope* const layer = FindCurrentLayer();
  if (DecodeState* const text = layer != nullptr ? layer->decode_state() : nullptr) {
    Require(options.causal,
            "it sees later positions, so it cannot generate; train with causal: true");
    text->capacity = text->trained_length;
    if (text->cached) spec.cache = layer->NextCache({1, text->capacity, 2 * y[2]});
    spec.position = &text->position;
  }
  return spec;
}

}  // namespace

Tensor PackedAttention(const Tensor& packed, const AttentionOptions& options) {
  const Shape& all = packed.shape();
  const Shape y{all[0], all[1], all[2] / 3};
  AttentionOp::Spec spec = AttentionSpecOf(y, y, options);
  spec.parts = 1;
  return Apply<AttentionOp>({packed, options.padding}, y, std::move(spec));
}

}  // namespace ops

Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  const Shape& y = queries.shape();
  const Shape& known = keys.shape();
  Require(y.rank() == 3 && known.rank() == 3 && known == values.shape() && known[0] == y[0] &&
              known[2] == y[2] && queries.size() > 0 && keys.size() > 0,
          "attention takes queries, keys and values [batch, positions, features] that differ at "
          "most in the positions of the queries, not {}, {} and {}",
          y, known, values.shape());
  Require(!options.causal || y[1] <= known[1],
          "causal attention cannot have more queries, {}, than keys, {}", y[1], known[1]);
  if (TensorAccess::IsSymbolic(queries) && y == known &&
      queries.device()->precision() == Precision::kBF16)
    return ops::PackedAttention(Concat({queries, keys, values}, 2), options);
  return ops::Apply<ops::AttentionOp>({queries, keys, values, options.padding}, y,
                                      ops::AttentionSpecOf(y, known, options));
}

}  // namespace singa
