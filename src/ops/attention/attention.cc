#include "ops/attention/attention.h"

#include <limits>

#include "ops/apply.h"
#include "ops/attention/method.h"
#include "ops/kernels/elementwise.h"
#include "ops/layer_scope.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/sequence/padding.h"

namespace singa {
namespace ops {
namespace {

/// Its inputs are the queries, keys and values, in one tensor or apart, and optionally marks of
/// padding or a bias. In bfloat16 it uses the device's fused kernel where there is one, and
/// otherwise works in float32.
class AttentionOp final : public Op {
 public:
  struct Spec {
    Attention kernel;
    int64_t rows = 0;     ///< Those of the batch, also if it is packed.
    size_t parts = 3;     ///< How many inputs hold the queries, keys and values.
    bool padded = false;  ///< Whether marks of padding follow them.
    bool biased = false;  ///< Whether a bias does instead.
    bool trains = false;  ///< Whether the net is one for training.
    /// [batch, capacity, 2 * width] for the keys and values of texts that are being generated.
    Tensor cache = {};
    const int64_t* position = nullptr;  ///< How many positions the cache holds.
  };

  explicit AttentionOp(Spec spec) : spec_(std::move(spec)) {}

  OpTraits traits() const override {
    using Effect = OpTraits::Effect;
    const Effect drawn = spec_.kernel.dropout > 0 ? Effect::kVaries : Effect::kNone;
    return {.name = "Attention",
            .mixed_dtype = spec_.biased ? DType::kFloat32 : std::optional<DType>(),
            .effect = spec_.cache.defined() ? Effect::kWrites : drawn,
            .packs = !spec_.biased && (spec_.kernel.causal || spec_.padded)};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return input < spec_.parts ? own : Format();
  }
  bool PassesGradient(size_t input) const override { return input < spec_.parts; }
  double flops(const OpContext& context) const override {
    return 4 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(KeyCount(context));
  }

  OpMemory EstimateMemory(const OpContext& context) override {
    if (!method_) method_ = MethodFor(context, nullptr);
    WorkspaceAllocator scratch;
    Divide(context, scratch);
    return {.reads_outputs = method_->fused(),
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = method_->saved_bytes()};
  }
  std::string kernels() const override { return method_ && method_->fused() ? "fused" : "blocked"; }

  OpMemory Prepare(const OpContext& context) override {
    method_ = MayFuse(context) ? MethodFor(context, context.device) : nullptr;
    for (size_t i = 0; i < spec_.parts; ++i)
      overwrites_[i] = context.wants_grad(i) && context.inputs[i].write == Write::kOverwrite;
    return EstimateMemory(context);
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    method_->Forward(StartPass(context, buffers));
    Copy(buffers.y, {context.output()});
  }

  void Backward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    const Tensor& dy = Widens(context) ? buffers.y : context.output_grad();
    Copy(context.output_grad(), {dy});
    method_->Backward(StartPass(context, buffers), dy, OperandsIn(buffers.dx));
    for (size_t i = 0; i < spec_.parts; ++i) Copy(buffers.dx[i], context.input_grad(i));
  }

  onnx::Names Export(onnx::Writer& out) const override;

 private:
  using Parts = std::array<Tensor, 3>;

  /// Each is an operand itself where the kernel can use that, and otherwise in the scratch.
  struct Buffers {
    Parts x, dx;
    Tensor y, scratch;
  };

  bool MayFuse(const OpContext& context) const {
    // A fused kernel would draw other dropout masks than every other device does.
    const bool drops = spec_.trains && spec_.kernel.dropout > 0;
    const bool marks_positions =
        spec_.padded && context.packing == nullptr && !AreLengths(context.input_shape(spec_.parts));
    return context.dtype() == DType::kBFloat16 && context.may_fuse && !drops && !marks_positions;
  }

  /// `fusing` is as for MakeDenseAttention.
  std::unique_ptr<AttentionMethod> MethodFor(const OpContext& context, Device* fusing) const {
    const Shape& y = context.output_shape();
    const Packing* const packing = context.packing;
    const AttentionProblem problem{.kernel = spec_.kernel,
                                   .rows = spec_.rows,
                                   .queries = packing != nullptr ? packing->length : y[1],
                                   .keys = KeyCount(context),
                                   .tokens = y[1],
                                   .width = y[2],
                                   .key_width = KeyWidth(context),
                                   .one_tensor = spec_.parts == 1,
                                   .padded = spec_.padded,
                                   .backward = context.backward,
                                   .cache = spec_.cache,
                                   .position = spec_.position};
    if (packing == nullptr) return MakeDenseAttention(problem, fusing);
    if (!context.device->asynchronous()) return MakePackedAttention(problem);
    return spec_.cache.defined() ? MakeCachedAttention(problem, fusing)
                                 : MakePaddedAttention(problem, *packing, fusing);
  }

  bool Widens(const OpContext& context) const {
    return context.dtype() == DType::kBFloat16 && !method_->fused();
  }
  int64_t KeyCount(const OpContext& context) const {
    const int64_t given = context.input_shape(spec_.parts - 1)[1];
    return context.packing != nullptr ? context.packing->length : given;
  }
  int64_t KeyWidth(const OpContext& context) const {
    return spec_.parts == 3 ? context.input_shape(1)[2] : context.output_shape()[2];
  }

  Buffers Divide(const OpContext& context, WorkspaceAllocator& scratch) const {
    const bool widens = Widens(context);
    Buffers buffers{.y = widens ? scratch.Take(context.output_shape()) : context.output()};
    for (size_t i = 0; i < spec_.parts; ++i) {
      const Operand& x = context.inputs[i];
      buffers.x[i] = widens ? scratch.Take(x.shape) : x.data;
      if (!context.backward) continue;
      buffers.dx[i] = overwrites_[i] && !widens
                          ? x.grad
                          : scratch.Take(x.shape, widens ? DType::kFloat32 : context.dtype());
    }
    buffers.scratch = scratch.TakeBytes(method_->scratch_bytes());
    return buffers;
  }

  /// It also fills the buffers of the inputs.
  AttentionMethod::Pass StartPass(const OpContext& context, const Buffers& buffers) const {
    for (size_t i = 0; i < spec_.parts; ++i) Copy(context.input(i), {buffers.x[i]});
    Attention kernel = spec_.kernel;
    if (!context.training) kernel.dropout = 0;
    if (spec_.padded && context.packing == nullptr)
      kernel.padding = Padding(context.input(spec_.parts));
    if (spec_.biased) kernel.bias = context.input(spec_.parts);
    return {kernel,
            context.packing,
            OperandsIn(buffers.x),
            buffers.y,
            {buffers.scratch, context.workspace.saved}};
  }

  Attention::Operands OperandsIn(const Parts& x) const {
    if (spec_.parts == 3) return {x[0], x[1], x[2]};
    const int64_t width = x[0].shape()[2] / 3;
    const auto part = [&](int64_t i) { return x[0].Slice(2, i * width, (i + 1) * width); };
    return {part(0), part(1), part(2)};
  }

  Spec spec_;
  std::unique_ptr<AttentionMethod> method_;
  std::array<bool, 3> overwrites_ = {};  // Whether that gradient is to be overwritten.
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
    const int64_t own = part == 0 ? heads : KeyWidth(out.op()) / depth;
    std::string x = out.Reshape(parts[part], {y[0], part == 0 ? y[1] : keys, own, depth});
    if (own < heads) {
      onnx::Ints served(heads);
      for (int64_t head = 0; head < heads; ++head) served[head] = head / (heads / own);
      x = out.Add("Gather", {x, out.List(served)}, {{"axis", int64_t{2}}});
    }
    return out.Transpose(x, order);
  };
  // The scores are [batch, heads, queries, keys].
  std::string scores = out.Add("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})});
  scores = out.Add("Mul", {scores, out.Real(1 / std::sqrt(static_cast<float>(depth)))});

  if (spec_.biased) scores = out.Add("Add", {scores, parts.back()});

  std::string seen;
  if (spec_.kernel.causal)
    seen = out.Add("LessOrEqual", {out.Positions({keys}), out.Positions({y[1], 1}, keys - y[1])});
  if (const int64_t window = spec_.kernel.window; window > 0 && window < keys) {
    const std::string too_early = out.Positions({y[1], 1}, keys - y[1] - window);
    seen = out.Add("And", {seen, out.Add("Less", {too_early, out.Positions({keys})})});
  }
  if (spec_.padded) {
    const std::string real =
        out.Reshape(ExportRealPositions(out, spec_.parts, keys), {y[0], 1, 1, keys});
    seen = seen.empty() ? real : out.Add("And", {seen, real});
  }
  if (!seen.empty())
    scores = out.Add("Where", {seen, scores, out.Real(std::numeric_limits<float>::lowest())});
  std::string weights = out.Add("Softmax", {scores});
  // A query that sees no key gets zeros.
  if (spec_.padded) weights = out.Add("Where", {seen, weights, out.Real(0)});
  if (spec_.biased) weights = out.Add("Where", {out.Add("IsNaN", {weights}), out.Real(0), weights});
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
  Require(keys[2] % (y[2] / options.heads) == 0 && y[2] % keys[2] == 0,
          "keys of {} features cannot serve {} heads of {} equally", keys[2], options.heads,
          y[2] / options.heads);
  Require(options.window == 0 || (options.window > 0 && options.causal),
          "a window of {} keys needs causal attention, and at least one key", options.window);
  if (options.padding.defined()) RequirePadding(keys, options.padding.shape(), "`padding`");
  AttentionOp::Spec spec{{options.heads, options.causal, options.dropout}, y[0]};
  spec.padded = options.padding.defined();
  spec.biased = options.bias.defined();
  const Shape scores{y[0], options.heads, y[1], keys[1]};
  const Shape& bias = options.bias.shape();
  Require(!spec.biased || (!spec.padded && bias.rank() == 4 && bias[3] == keys[1] &&
                           BroadcastShapes(bias, scores) == scores),
          "a bias takes the place of `padding`, and must fit the scores {}, which {} does not",
          scores, bias);
  spec.kernel.window = options.window;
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
    Require(options.causal && !spec.biased,
            "it sees later positions, so it cannot generate; train with causal: true");
    text->capacity = text->trained_length;
    if (text->cached) spec.cache = layer->NextCache({y[0], text->capacity, 2 * keys[2]});
    spec.position = &text->position;
  }
  return spec;
}

}  // namespace

Tensor AttentionOfQkv(const Tensor& qkv, const AttentionOptions& options) {
  const Shape& all = qkv.shape();
  const Shape y{all[0], all[1], all[2] / 3};
  AttentionOp::Spec spec = AttentionSpecOf(y, y, options);
  spec.parts = 1;
  return Apply<AttentionOp>({qkv, options.padding}, y, std::move(spec));
}

}  // namespace ops

Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  const Shape& y = queries.shape();
  const Shape& known = keys.shape();
  Require(y.rank() == 3 && known.rank() == 3 && known == values.shape() && known[0] == y[0] &&
              queries.size() > 0 && keys.size() > 0,
          "attention takes queries, keys and values [batch, positions, features] that differ at "
          "most in the positions and heads of the queries, not {}, {} and {}",
          y, known, values.shape());
  Require(!options.causal || y[1] <= known[1],
          "causal attention cannot have more queries, {}, than keys, {}", y[1], known[1]);
  return ops::Apply<ops::AttentionOp>(
      {queries, keys, values, options.bias.defined() ? options.bias : options.padding}, y,
      ops::AttentionSpecOf(y, known, options));
}

}  // namespace singa
