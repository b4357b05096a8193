// Attention on packed tokens on the CPU, in which no row sees another. Only causal attention may
// have a cache or a shared prefix.

#include "ops/attention/method.h"
#include "ops/kernels/elementwise.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {
namespace {

using Operands = Attention::Operands;

Operands TokensOf(const Operands& x, int64_t begin, int64_t end) {
  return {x.queries.Slice(1, begin, end), x.keys.Slice(1, begin, end),
          x.values.Slice(1, begin, end)};
}

class PackedAttention final : public AttentionMethod {
 public:
  explicit PackedAttention(AttentionProblem problem) : problem_(std::move(problem)) {}

  size_t scratch_bytes() const override {
    WorkspaceAllocator scratch;
    Divide(scratch);
    return scratch.bytes();
  }

  void Forward(const Pass& pass) override {
    WorkspaceAllocator memory(pass.workspace.scratch);
    const Scratch scratch = Divide(memory);
    for (const Packing::Segment& segment : pass.packing->segments) {
      KernelFor(segment, pass)
          .Forward(SeenBy(segment, pass.x, scratch), pass.y.Slice(1, segment.begin, segment.end),
                   scratch.pairs);
    }
  }

  /// The prefix comes first, and so has its own gradients before the rows add theirs.
  void Backward(const Pass& pass, const Tensor& dy, const Operands& dx) override {
    WorkspaceAllocator memory(pass.workspace.scratch);
    const Scratch scratch = Divide(memory);
    for (const Packing::Segment& segment : pass.packing->segments) {
      const int64_t shared = segment.position;
      const int64_t end = shared + segment.size();
      const Operands own = TokensOf(dx, segment.begin, segment.end);
      const Operands seen =
          shared == 0 ? own : WithKeysIn(scratch.joined.Slice(0, 1, 2), end, own.queries);
      KernelFor(segment, pass)
          .Backward(SeenBy(segment, pass.x, scratch), dy.Slice(1, segment.begin, segment.end), seen,
                    scratch.pairs);
      if (shared == 0) continue;
      for (const auto part : {&Operands::keys, &Operands::values}) {
        Copy((seen.*part).Slice(1, 0, shared), {(dx.*part).Slice(1, 0, shared), Write::kAdd});
        Copy((seen.*part).Slice(1, shared, end), {own.*part});
      }
    }
  }

 private:
  struct Scratch {
    Tensor pairs;
    /// Without a cache: [2, length, 2 * width], for joining a row to the shared prefix.
    Tensor joined;
  };

  Scratch Divide(WorkspaceAllocator& scratch) const {
    const bool cached = problem_.cache.defined();
    const int64_t keys = cached ? problem_.cache.shape()[1] : problem_.keys;
    return {scratch.Take(
                {problem_.backward ? 2 : 1, problem_.kernel.ScratchSize(1, problem_.tokens, keys)}),
            cached ? Tensor() : scratch.Take({2, keys, 2 * problem_.key_width})};
  }

  /// Returns the segment's queries, and all the keys and values that they can see.
  Operands SeenBy(const Packing::Segment& segment, const Operands& x,
                  const Scratch& scratch) const {
    Operands own = TokensOf(x, segment.begin, segment.end);
    if (problem_.cache.defined())
      return ExtendCache(problem_.cache.Slice(0, segment.row, segment.row + 1), segment.position,
                         own);
    if (segment.position == 0) return own;
    const Tensor row = scratch.joined.Slice(0, 0, 1);
    ExtendCache(row, 0, TokensOf(x, 0, segment.position));
    return ExtendCache(row, segment.position, own);
  }

  static Attention KernelFor(const Packing::Segment& segment, const Pass& pass) {
    Attention kernel = pass.kernel;
    kernel.first_sample = segment.row;
    kernel.padded_length = pass.packing->length;
    return kernel;
  }

  AttentionProblem problem_;
};

}  // namespace

std::unique_ptr<AttentionMethod> MakePackedAttention(const AttentionProblem& problem) {
  return std::make_unique<PackedAttention>(problem);
}

}  // namespace singa::ops
