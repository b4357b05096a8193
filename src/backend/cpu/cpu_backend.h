#pragma once

#include "backend/cpu/parallel_loops.h"
#include "core/check.h"
#include "ops/runtime/backend.h"

namespace singa::cpu {

/// The CPU's kernels. Each family is defined in the file of its name.
class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const DeviceOptions& options);

  const ParallelLoops& loops() const { return loops_; }
  Precision precision() const { return precision_; }

  void Fill(const Tensor& y, float value) override;
  void Copy(const Tensor& x, const Sink& y) override;
  void Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) override;
  void UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value, const Tensor& dy,
                     const Sink& dx) override;
  void Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
              const Sink& y) override;

  void Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation,
                   const Tensor& y) override;
  void Dropout(const ops::DropoutSpec& spec, const Tensor& x, const Sink& y) override;
  void MatMul(const Tensor& a, const ops::Factor& b, const Sink& c,
              const ops::MatMulEpilogue& epilogue) override;
  bool PackFactor(const Tensor& b, const Tensor& room) override;
  void PackInt8Factor(const Tensor& b, const Tensor& room) override;
  void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) override;
  void RunRows(const ops::RowKernel& kernel) override;
  bool RunRecurrence(const ops::RecurrentPass& pass) override;
  void SquaredNorm(const Tensor& x, const Tensor& result) override;

  void FindExtremes(ops::Extreme extreme, const Tensor& x, const Tensor& indices) override;
  void Gather(const Tensor& x, const Tensor& indices, const Tensor& y) override;
  void ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x) override;

  void Softmax(const Tensor& x, const Tensor& y) override;
  void SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) override;
  void CrossEntropy(const ops::CrossEntropySpec& spec, const Tensor& scores,
                    const ops::CrossEntropyResults& results) override;
  void CrossEntropyBackward(const ops::CrossEntropySpec& spec, const Tensor& scores,
                            const Tensor& normalizers, const Tensor& step_labels, float scale,
                            const Sink& dscores) override;
  void TopKAccuracy(const ops::Targets& targets, const Tensor& scores, int64_t k,
                    const Tensor& tally) override;

  std::unique_ptr<ops::ConvolutionPlan> PlanConvolution(const ops::ConvolutionSpec& spec) override;
  std::unique_ptr<ops::PoolingPlan> PlanPooling(const ops::PoolingSpec& spec) override;
  std::unique_ptr<ops::BatchNormPlan> PlanBatchNorm(const ops::BatchNormSpec& spec) override;
  std::unique_ptr<ops::LrnPlan> PlanLrn(const ops::LrnSpec& spec) override;
  std::unique_ptr<ops::UpdatePlan> PlanUpdate(const ops::UpdateSpec& spec) override;

  std::unique_ptr<ops::Readback> MakeReadback(size_t bytes) override;
  std::unique_ptr<ops::RecordedWork> Record(const std::function<void()>& work) override;
  std::optional<double> MeasurePeak() override;

 private:
  ParallelLoops loops_;
  Precision precision_;
  bool winograd_;
  bool dry_run_;  // Its device has a DryRunPool.
};

}  // namespace singa::cpu
