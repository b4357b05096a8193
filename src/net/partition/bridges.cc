#include "net/partition/bridges.h"

#include <algorithm>

#include "comm/blob_channel.h"
#include "core/check.h"
#include "core/tensor_access.h"
#include "net/partition/partitioning.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

using Kind = Sharding::Kind;
using Piece = BridgeEnd::Piece;

/// Tensors travel as float32, in the order in which their source lays them out. Where no gradient
/// goes back, a receipt does, so that a frozen stage cannot send a whole step ahead.
class BridgeLayer : public Layer {
 public:
  explicit BridgeLayer(BridgeEnd end) : end_(std::move(end)) {}

  std::optional<Layout> layout() const override { return end_.layout; }
  bool PassesGradient(size_t /*input*/) const override { return end_.transfer.gradient; }

  MemoryUse Prepare() override {
    int64_t longest = 0;
    for (const Piece& piece : end_.pieces) {
      if (piece.worker != locationid()) longest = std::max(longest, piece.box.shape.elements());
    }
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .obeys_sinks = !end_.transfer.gradient,
            .scratch_bytes = longest * sizeof(float)};
  }

 protected:
  enum class Cargo : uint8_t { kFeatures, kGradient };

  const BridgeEnd& end() const { return end_; }

  void Send(Cargo cargo, const Piece& piece, const Tensor& tensor) const {
    const Tensor view = piece.box.ViewOf(tensor);
    const Tensor packed = view.IsDense(end_.layout) ? view : Staging(piece);
    ops::Copy(view, {packed});
    blob_channel().SendBlob(BlobOf(cargo, piece, packed));
  }

  void Receive(Cargo cargo, const Piece& piece, const Sink& sink) const {
    const Tensor view = piece.box.ViewOf(sink.tensor);
    const Tensor packed = view.IsDense(end_.layout) && !sink.adds() ? view : Staging(piece);
    blob_channel().ReceiveBlob(BlobOf(cargo, piece, packed));
    ops::Copy(packed, {view, sink.write});
  }

  Blob Receipt(const Piece& piece) const {
    return BlobOf(Cargo::kGradient, piece, workspace().scratch.Carve(0, {1}));
  }

  comm::BlobChannel& blob_channel() const {
    comm::BlobChannel* const blob_channel = node().context->options.partitioning->blob_channel;
    Require(blob_channel != nullptr, "a part of a net cannot run without the other workers");
    return *blob_channel;
  }

 private:
  Tensor Staging(const Piece& piece) const {
    return workspace().scratch.Carve(0, piece.box.shape, DType::kFloat32, end_.layout);
  }

  Blob BlobOf(Cargo cargo, const Piece& piece, const Tensor& packed) const {
    const BatchPosition& position = node().context->position;
    return {piece.worker,
            {position.step, static_cast<int32_t>(position.micro_batch),
             2 * end_.number + static_cast<int>(cargo)},
            TensorAccess::View(packed, {packed.size()}, {1}, 0)};
  }

  BridgeEnd end_;
};

class BridgeSource final : public BridgeLayer {
 public:
  using BridgeLayer::BridgeLayer;

  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {}

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    for (const Piece& piece : end().pieces) Send(Cargo::kFeatures, piece, input());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    for (const Piece& piece : end().pieces) {
      if (end().transfer.gradient) {
        Receive(Cargo::kGradient, piece, {input_grad().tensor, Write::kAdd});
      } else {
        blob_channel().ReceiveBlob(Receipt(piece));
      }
    }
  }
};

class BridgeDestination final : public BridgeLayer {
 public:
  using BridgeLayer::BridgeLayer;

  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(end().shape);
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    const std::optional<Box>& own = end().own;
    Write write = Write::kOverwrite;
    for (const Piece& piece : end().pieces) {
      if (own && piece.worker == locationid()) {
        ops::Copy(own->ViewOf(input()), {piece.box.ViewOf(output()), write});
      } else {
        Receive(Cargo::kFeatures, piece, {output(), write});
      }
      if (end().transfer.from.kind == Kind::kTerms) write = Write::kAdd;
    }
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const std::optional<Box>& own = end().own;
    for (const Piece& piece : end().pieces) {
      if (!end().transfer.gradient) {
        if (piece.worker != locationid()) blob_channel().SendBlob(Receipt(piece));
      } else if (own && piece.worker == locationid()) {
        ops::Copy(piece.box.ViewOf(output_grad()), {own->ViewOf(input_grad().tensor), Write::kAdd});
      } else {
        Send(Cargo::kGradient, piece, output_grad());
      }
    }
  }
};

/// The end without its pieces.
BridgeEnd Begin(LayerRole role, const PartitionPlan& plan, size_t number) {
  const Transfer& transfer = plan.transfers()[number];
  return {role, static_cast<int>(number), transfer,
          plan.shapes().units()[transfer.unit].layer->node().layout};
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

LayerKind KindOf(const BridgeEnd& end) {
  const bool sends = end.role == LayerRole::kBridgeSource;
  return {{.role = end.role, .min_sources = 0}, [end, sends]() -> std::unique_ptr<Layer> {
            if (sends) return std::make_unique<BridgeSource>(end);
            return std::make_unique<BridgeDestination>(end);
          }};
}

}  // namespace singa
