#pragma once

#include <memory>

#include "backend/cuda/context.h"
#include "ops/runtime/backend.h"

namespace singa::cuda {

class AttentionEngines;
class Blas;
class ConvolutionEngines;

/// A GPU's kernels. Each family is defined in the file of its name.
class CudaBackend final : public Backend {
 public:
  /// The context must outlive this, and this its plans.
  explicit CudaBackend(const Context& context);
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override;

  void Fill(const Tensor& y, float value) override;
  void Copy(const Tensor& x, const Sink& y) override;
  void Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) override;
  void UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value, const Tensor& dy,
                     const Sink& dx) override;
  void Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
              const Sink& y) override;
  /// y = relu(y + bias) in one pass, where both are optional. The bias runs along the second axis.
  void ApplyEpilogue(const Tensor& y, const Tensor& bias, bool relu);

  bool TrySum(const Tensor& x, const Sink& y) override;

  void Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation,
                   const Tensor& y) override;
  void Dropout(const ops::DropoutSpec& spec, const Tensor& x, const Sink& y) override;
  void MatMul(const Tensor& a, const ops::Factor& factor, const Sink& c,
              const ops::MatMulEpilogue& epilogue) override;
  bool TryMatMulWithGelu(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& y,
                         const Tensor& before) override;
  bool TryMatMulWithSums(const Tensor& a, const Tensor& b, const Sink& c, int factor,
                         const Tensor& sums) override;
  void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) override;
  void RunRows(const ops::RowKernel& kernel) override;
  void SquaredNorm(const Tensor& x, const Tensor& result) override;

  bool TryLayerNorm(const ops::LayerNorm& norm, const Tensor& x, const Tensor& y) override;
  bool TryLayerNormBackward(const ops::LayerNorm& norm, const Tensor& x, const Tensor& dy,
                            const ops::LayerNorm::Gradients& gradients) override;
  bool TryLookUpBackward(const Tensor& ids, const Tensor& dy, const Tensor& dtable) override;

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
  std::unique_ptr<ops::AttentionPlan> PlanAttention(const ops::AttentionSpec& spec) override;
  std::unique_ptr<ops::UpdatePlan> PlanUpdate(const ops::UpdateSpec& spec) override;

  std::unique_ptr<ops::Readback> MakeReadback(size_t bytes) override;
  std::unique_ptr<ops::RecordedWork> Record(const std::function<void()>& work) override;

  ops::Interconnect* interconnect() override { return interconnect_.get(); }

 private:
  Queue& queue() const { return *context_.queue; }
  /// The context's scratch, which reductions fill with their blocks' sums.
  double* partials() const { return static_cast<double*>(context_.scratch.get()); }

  const Context& context_;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<ConvolutionEngines> engines_;
  std::unique_ptr<AttentionEngines> attention_;
  std::unique_ptr<ops::Interconnect> interconnect_;
};

/// A [channels] vector viewed so that it broadcasts along the second axis of `rank` axes.
inline Tensor AlongChannels(const Tensor& vector, size_t rank) {
  return rank == 4 ? vector.Reshape({vector.size(), 1, 1}) : vector;
}

}  // namespace singa::cuda
