// All parameters are updated by one kernel. They are cut into pieces, and a block takes one.

#include <vector>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/kernel.cuh"

namespace singa::cuda {
namespace {

constexpr int kElementsPerThread = 4;
constexpr int64_t kPieceElements = kElementsPerThread * kBlockThreads;

template <typename Rule>
__global__ void UpdatePieces(Rule rule, ops::UpdateLimits limits, const ops::UpdateSegment* pieces,
                             ops::UpdateBuffers at) {
  if (at.halted()) return;
  const ops::UpdateSegment piece = pieces[blockIdx.x];
  const ops::SegmentUpdate<Rule> update(rule, limits, piece, at);
  const auto offset = [&](int k) { return piece.begin + k * kBlockThreads + threadIdx.x; };

  // All loads come before the first store, so that they overlap.
  struct Element {
    float p, g, h, u;
  } elements[kElementsPerThread]{};
#pragma unroll
  for (int k = 0; k < kElementsPerThread; ++k) {
    const int64_t i = offset(k);
    if (i >= piece.end) break;
    elements[k] = {at.p[i], at.g[i], Rule::kSlots > 0 ? at.h[i] : 0,
                   Rule::kSlots > 1 ? at.u[i] : 0};
  }
#pragma unroll
  for (int k = 0; k < kElementsPerThread; ++k) {
    const int64_t i = offset(k);
    if (i >= piece.end) break;
    Element& e = elements[k];
    update(e.p, e.g, e.h, e.u);
    at.p[i] = e.p;
    if constexpr (Rule::kSlots > 0) at.h[i] = e.h;
    if constexpr (Rule::kSlots > 1) at.u[i] = e.u;
  }
}

__global__ void SumSquares(const float* x, int64_t size, double* partials) {
  double sum = 0;
  for (const int64_t i : GridRange(size)) sum += static_cast<double>(x[i]) * x[i];
  sum = BlockReduce(sum);
  if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

class CudaUpdate final : public ops::UpdatePlan {
 public:
  CudaUpdate(const Context& context, const ops::UpdateSpec& spec)
      : queue_(*context.queue), rule_(spec.rule), limits_(spec.limits) {
    std::vector<ops::UpdateSegment> pieces;
    for (const ops::UpdateSegment& segment : spec.segments) {
      for (int64_t begin = segment.begin; begin < segment.end; begin += kPieceElements) {
        pieces.push_back({begin, std::min(begin + kPieceElements, segment.end), segment.rate_scale,
                          segment.decay});
      }
    }
    count_ = static_cast<unsigned>(pieces.size());
    if (pieces.empty()) return;
    const size_t bytes = pieces.size() * sizeof(ops::UpdateSegment);
    pieces_ = Block(context.pool, bytes);
    const Queue::Turn turn(queue_);
    Check(cudaMemcpyAsync(pieces_.get(), pieces.data(), bytes, cudaMemcpyHostToDevice,
                          turn.LiveStream("making a plan")),
          "planning the update");
    queue_.Synchronize();
  }

  void Run(const ops::UpdateTensors& tensors) override {
    std::visit(
        [&](auto rule) {
          Launch(queue_, UpdatePieces<decltype(rule)>, {count_, kBlockThreads}, rule, limits_,
                 static_cast<const ops::UpdateSegment*>(pieces_.get()), tensors.addresses());
        },
        rule_);
  }

 private:
  Queue& queue_;
  ops::UpdateRule rule_;
  ops::UpdateLimits limits_;
  Block pieces_;
  unsigned count_ = 0;
};

}  // namespace

std::unique_ptr<ops::UpdatePlan> CudaBackend::PlanUpdate(const ops::UpdateSpec& spec) {
  return std::make_unique<CudaUpdate>(context_, spec);
}

void CudaBackend::SquaredNorm(const Tensor& x, const Tensor& result) {
  const Grid grid = GridFor(queue(), x.size());
  const Queue::Turn turn(queue());
  Launch(queue(), SumSquares, grid, x.device_data(), x.size(), partials());
  SumPartials(queue(), partials(), grid.blocks.x, result);
}

}  // namespace singa::cuda
