#include "net/partition/bridges.h"

#include <algorithm>

#include "comm/blob_channel.h"
#include "core/check.h"
#include "core/tensor_access.h"
#include "net/partition/partitioning.h"
#include "ops/apply.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

using Kind = Sharding::Kind;
using Piece = BridgeEnd::Piece;

/// Tensors travel as float32, in the order in which their source lays them out. Where no gradient
/// goes back, a receipt does, so that a frozen stage cannot send a whole step ahead.
class BridgeOp : public ops::Op {
 public:
  BridgeOp(BridgeEnd end, const NetContext& net) : end_(std::move(end)), net_(net) {}

  ops::OpTraits traits() const final {
    return {.name = end_.role == LayerRole::kBridgeSource ? "Send" : "Receive",
            .layout = end_.layout,
            .effect = ops::OpTraits::Effect::kWrites,
            .gradient = ops::OpTraits::Gradient::kExchanged,
            .replayable = false};
  }
  bool PassesGradient(size_t /*input*/) const final { return end_.transfer.gradient; }
  onnx::Names Export(onnx::Writer& /*out*/) const final { return {}; }

  ops::OpMemory Prepare(const ops::OpContext& /*context*/) final {
    int64_t longest = 0;
    for (const Piece& piece : end_.pieces) {
      if (!IsOwn(piece)) longest = std::max(longest, piece.box.shape.elements());
    }
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .scratch_bytes = longest * sizeof(float),
            .only_adds = end_.transfer.gradient,
            .reads_output_grads = end_.transfer.gradient};
  }

 protected:
  enum class Cargo : uint8_t { kFeatures, kGradient };

  const BridgeEnd& end() const { return end_; }
  bool IsOwn(const Piece& piece) const { return piece.worker == net_.options.share.worker; }

  void Send(const ops::OpContext& context, Cargo cargo, const Piece& piece,
            const Tensor& tensor) const {
    const Tensor view = piece.box.ViewOf(tensor);
    const Tensor packed = view.IsDense(end_.layout) ? view : Staging(context, piece);
    ops::Copy(view, {packed});
    channel().SendBlob(BlobOf(cargo, piece, packed));
  }

  void Receive(const ops::OpContext& context, Cargo cargo, const Piece& piece,
               const Sink& sink) const {
    const Tensor view = piece.box.ViewOf(sink.tensor);
    const Tensor packed =
        view.IsDense(end_.layout) && !sink.adds() ? view : Staging(context, piece);
    channel().ReceiveBlob(BlobOf(cargo, piece, packed));
    ops::Copy(packed, {view, sink.write});
  }

  Blob Receipt(const ops::OpContext& context, const Piece& piece) const {
    return BlobOf(Cargo::kGradient, piece, context.workspace.scratch.Carve(0, {1}));
  }

  comm::BlobChannel& channel() const {
    comm::BlobChannel* const channel = net_.options.partitioning->blob_channel;
    Require(channel != nullptr, "a part of a net cannot run without the other workers");
    return *channel;
  }

 private:
  Tensor Staging(const ops::OpContext& context, const Piece& piece) const {
    return context.workspace.scratch.Carve(0, piece.box.shape, DType::kFloat32, end_.layout);
  }

  Blob BlobOf(Cargo cargo, const Piece& piece, const Tensor& packed) const {
    return {piece.worker,
            {net_.position.step, static_cast<int32_t>(net_.position.micro_batch),
             2 * end_.number + static_cast<int>(cargo)},
            TensorAccess::View(packed, {packed.size()}, {1}, 0)};
  }

  BridgeEnd end_;
  const NetContext& net_;
};

class SendOp final : public BridgeOp {
 public:
  using BridgeOp::BridgeOp;

  void Forward(const ops::OpContext& context) override {
    for (const Piece& piece : end().pieces) Send(context, Cargo::kFeatures, piece, context.input());
  }

  void Backward(const ops::OpContext& context) override {
    for (const Piece& piece : end().pieces) {
      if (end().transfer.gradient) {
        Receive(context, Cargo::kGradient, piece, {context.inputs[0].grad, Write::kAdd});
      } else {
        channel().ReceiveBlob(Receipt(context, piece));
      }
    }
  }
};

/// Its input, if it has one, holds this worker's own piece.
class ReceiveOp final : public BridgeOp {
 public:
  using BridgeOp::BridgeOp;

  void Forward(const ops::OpContext& context) override {
    const std::optional<Box>& own = end().own;
    Write write = Write::kOverwrite;
    for (const Piece& piece : end().pieces) {
      if (own && IsOwn(piece)) {
        ops::Copy(own->ViewOf(context.input()), {piece.box.ViewOf(context.output()), write});
      } else {
        Receive(context, Cargo::kFeatures, piece, {context.output(), write});
      }
      if (end().transfer.from.kind == Kind::kTerms) write = Write::kAdd;
    }
  }

  void Backward(const ops::OpContext& context) override {
    const std::optional<Box>& own = end().own;
    for (const Piece& piece : end().pieces) {
      if (!end().transfer.gradient) {
        if (!IsOwn(piece)) channel().SendBlob(Receipt(context, piece));
      } else if (own && IsOwn(piece)) {
        ops::Copy(piece.box.ViewOf(context.output_grad()),
                  {own->ViewOf(context.inputs[0].grad), Write::kAdd});
      } else {
        Send(context, Cargo::kGradient, piece, context.output_grad());
      }
    }
  }
};

class BridgeLayer final : public Layer {
 public:
  explicit BridgeLayer(BridgeEnd end) : end_(std::move(end)) {}

  void Define(Graph& graph) override {
    std::vector<Tensor> inputs;
    if (graph.num_inputs() > 0) inputs.push_back(graph.input());
    const NetContext& net = *state().context;
    if (end_.role == LayerRole::kBridgeSource) {
      ops::Emit(ops::MakeOp<SendOp>(end_, net), inputs);
      return;
    }
    graph.AddOutput(ops::Emit(ops::MakeOp<ReceiveOp>(end_, net), inputs, {&end_.shape, 1}).front());
    state().output(0).learnable = end_.transfer.gradient;
  }

 private:
  BridgeEnd end_;
};

/// The end without its pieces.
BridgeEnd Begin(LayerRole role, const PartitionPlan& plan, size_t number) {
  const Transfer& transfer = plan.transfers()[number];
  return {
      role, static_cast<int>(number), transfer,
      plan.shapes().units()[transfer.unit].layer->state().output(transfer.output).format.layout};
}

/// What goes from one worker to another, or to itself, as a box in the whole tensor.
std::optional<Box> Passing(const Transfer& transfer, const Shape& whole, int from, int to) {
  if (!transfer.from.Has(from) || !transfer.to.Has(to)) return std::nullopt;
  if (transfer.from.kind == Kind::kCopies && from != to) return std::nullopt;
  return transfer.from.BoxOf(whole, from).Overlap(transfer.to.BoxOf(whole, to));
}

}  // namespace

std::string_view BridgeEnd::Work() const {
  if (role == LayerRole::kBridgeSource) {
    if (transfer.to.kind == Kind::kOne) return "";
    return transfer.to.kind == Kind::kCopies ? "split" : "slice";
  }
  if (transfer.from.kind == Kind::kTerms) return "sum";
  if (pieces.size() > 1) return "concat";
  return own ? "slice" : "";
}

std::optional<BridgeEnd> SourceEndOf(const PartitionPlan& plan, size_t transfer, int worker) {
  BridgeEnd end = Begin(LayerRole::kBridgeSource, plan, transfer);
  const Shape& whole = plan.shapes().ShapeOf({end.transfer.unit, end.transfer.output});
  for (int to = 0; to < plan.workers(); ++to) {
    const std::optional<Box> box = Passing(end.transfer, whole, worker, to);
    if (box && to != worker)
      end.pieces.push_back({to, box->Within(end.transfer.from.BoxOf(whole, worker))});
  }
  return end.pieces.empty() ? std::nullopt : std::optional(std::move(end));
}

std::optional<BridgeEnd> DestinationEndOf(const PartitionPlan& plan, size_t transfer, int worker) {
  BridgeEnd end = Begin(LayerRole::kBridgeDestination, plan, transfer);
  if (!end.transfer.to.Has(worker)) return std::nullopt;
  const Shape& whole = plan.shapes().ShapeOf({end.transfer.unit, end.transfer.output});
  const Box needed = end.transfer.to.BoxOf(whole, worker);
  const Box made = end.transfer.from.BoxOf(whole, worker);
  end.shape = needed.shape;
  for (int from = 0; from < plan.workers(); ++from) {
    const std::optional<Box> box = Passing(end.transfer, whole, from, worker);
    if (!box) continue;
    end.pieces.push_back({from, box->Within(needed)});
    if (from == worker) end.own = box->Within(made);
  }
  if (end.own && end.pieces.size() == 1 && made == needed) return std::nullopt;
  return end;
}

LayerType TypeOf(const BridgeEnd& end) {
  return end.role == LayerRole::kBridgeSource ? kBridgeSrc : kBridgeDst;
}

LayerKind KindOf(const BridgeEnd& end) {
  return {{.role = end.role, .min_sources = 0},
          [end] { return std::make_unique<BridgeLayer>(end); }};
}

}  // namespace singa
