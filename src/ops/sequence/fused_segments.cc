#include "ops/sequence/fused_segments.h"

#include <algorithm>
#include <span>

#include "core/ceil_divide.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {
namespace {

/// The padded tensors of one call of the plan.
struct FusedBatch {
  Tensor x = {}, y = {}, dx = {}, dy = {};
  Workspace workspace = {};
  size_t bytes = 0;

  FusedBatch(const AttentionSpec& spec, const AttentionPlan& plan, WorkspaceAllocator scratch) {
    const auto take = [&](int64_t parts) {
      return scratch.Take({spec.batch, spec.length, parts * spec.width()}, DType::kBFloat16);
    };
    x = take(3);
    y = take(1);
    if (spec.backward) {
      dx = take(3);
      dy = take(1);
    }
    workspace.scratch = scratch.TakeBytes(plan.scratch_bytes());
    bytes = scratch.bytes();
  }
};

/// Moves the tokens of some rows into a batch and back.
class HeadPadder {
 public:
  /// `first` says whether these are the first of all the rows.
  HeadPadder(const AttentionSpec& spec, std::span<const Packing::Segment> rows, bool first)
      : first_(first),
        part_width_(static_cast<int>(spec.width() / FeatureVector::kSize)),
        layout_{.count = static_cast<int>(spec.batch),
                .shared = static_cast<int>(rows.front().position),
                .length = static_cast<int>(spec.length),
                .head_size = static_cast<int>(spec.head_size / FeatureVector::kSize),
                .repeats = 1,
                .starts = StartsOf(rows)} {}

  // Every sample needs the prefix's inputs, but only the very first has its outputs.
  void PadInputs(const Attention::Operands& x, const Tensor& batch) const {
    Pad(HeadsOf({x.queries, x.keys, x.values}, batch, layout_.count), batch);
  }
  void UnpadInputs(const Tensor& batch, const Attention::Operands& x) const {
    Unpad(HeadsOf({x.queries, x.keys, x.values}, batch, layout_.count), batch);
  }
  void PadOutputs(const Tensor& y, const Tensor& batch) const {
    Pad(HeadsOf({y}, batch, first_ ? 1 : 0), batch);
  }
  void UnpadOutputs(const Tensor& batch, const Tensor& y) const {
    Unpad(HeadsOf({y}, batch, first_ ? 1 : 0), batch);
  }

 private:
  static FeatureVector* VectorsOf(const Tensor& x) {
    Require<Error>(x.dtype() == DType::kBFloat16 &&
                       reinterpret_cast<uintptr_t>(x.address()) % sizeof(FeatureVector) == 0,
                   "fused attention takes aligned tensors of bfloat16");
    return static_cast<FeatureVector*>(x.address());
  }
  static int WidthOf(const Tensor& x) {
    return static_cast<int>(x.shape()[2] / FeatureVector::kSize);
  }

  PaddedHeads HeadsOf(std::initializer_list<Tensor> parts, const Tensor& batch,
                      int with_prefix) const {
    PaddedHeads heads{layout_, {}, part_width_, VectorsOf(batch), with_prefix};
    std::ranges::transform(parts, heads.parts.begin(), [&](const Tensor& x) {
      return PaddedHeads::Part{VectorsOf(x), x.strides()[1] / FeatureVector::kSize,
                               part_width_ / WidthOf(x)};
    });
    return heads;
  }

  int64_t places() const { return int64_t{layout_.count} * layout_.length; }
  void Pad(const PaddedHeads& heads, const Tensor& batch) const {
    BackendOf(batch).RunRows({PadHeadsRows{places(), WidthOf(batch), heads}});
  }
  void Unpad(const PaddedHeads& heads, const Tensor& batch) const {
    BackendOf(batch).RunRows({UnpadHeadsRows{places(), WidthOf(batch), heads, !first_}});
  }

  bool first_;
  int part_width_;
  PaddedLayout layout_;
};

}  // namespace

std::unique_ptr<FusedSegments> FusedSegments::Make(Device& device, const AttentionSpec& spec) {
  if (spec.head_size % FeatureVector::kSize != 0) return nullptr;
  const int64_t batches = CeilDivide(spec.batch, PaddedLayout::kMostSamples);
  AttentionSpec each = spec;
  each.batch = CeilDivide(spec.batch, batches);
  std::unique_ptr<AttentionPlan> plan = AttentionPlan::Make(device, each);
  return plan ? std::make_unique<FusedSegments>(std::move(plan), each, batches) : nullptr;
}

bool FusedSegments::Pays(const AttentionSpec& spec, int64_t tokens) {
  constexpr int64_t kFillsAGpu = int64_t{4} << 20;  // Elements in each operand.
  constexpr int64_t kMostGrowth = 8;
  return spec.batch * spec.length <= std::max(kMostGrowth * tokens, kFillsAGpu / spec.width());
}

size_t FusedSegments::scratch_bytes() const {
  return FusedBatch(spec_, *plan_, WorkspaceAllocator()).bytes;
}

/// Calls `visit(padder, batch)` until each row has had its turn.
void FusedSegments::ForEachBatch(const Packing& packing, const Workspace& workspace,
                                 const auto& visit) const {
  FusedBatch batch(spec_, *plan_, WorkspaceAllocator(workspace.scratch));
  WorkspaceAllocator saved(workspace.saved);
  const bool has_prefix = packing.segments.back().position > 0;
  const auto rows = std::span(packing.segments).subspan(has_prefix ? 1 : 0);
  for (int64_t first = 0; first < std::ssize(rows); first += spec_.batch) {
    batch.workspace.saved = saved.TakeBytes(plan_->saved_bytes());
    const int64_t count = std::min(spec_.batch, std::ssize(rows) - first);
    visit(HeadPadder(spec_, rows.subspan(first, count), first == 0), batch);
  }
}

void FusedSegments::Forward(const Packing& packing, const Attention::Operands& x, const Tensor& y,
                            const Workspace& workspace) const {
  ForEachBatch(packing, workspace, [&](const HeadPadder& padder, const FusedBatch& batch) {
    padder.PadInputs(x, batch.x);
    plan_->Forward(batch.x, batch.y, batch.workspace);
    padder.UnpadOutputs(batch.y, y);
  });
}

void FusedSegments::Backward(const Packing& packing, const Attention::Operands& x, const Tensor& y,
                             const Tensor& dy, const Attention::Operands& dx,
                             const Workspace& workspace) const {
  ForEachBatch(packing, workspace, [&](const HeadPadder& padder, const FusedBatch& batch) {
    padder.PadInputs(x, batch.x);
    padder.PadOutputs(y, batch.y);
    padder.PadOutputs(dy, batch.dy);
    plan_->Backward(batch.x, batch.y, batch.dy, batch.dx, batch.workspace);
    padder.UnpadInputs(batch.dx, dx);
  });
}

}  // namespace singa::ops
