#pragma once

#include <memory>
#include <optional>

#include "ops/kernels/attention.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/indexing.h"
#include "ops/kernels/layer_norm.h"
#include "ops/kernels/matmul.h"
#include "ops/kernels/normalization.h"
#include "ops/kernels/sliding.h"
#include "ops/kernels/softmax.h"
#include "ops/runtime/queue.h"
#include "ops/runtime/reducer.h"
#include "ops/runtime/update.h"

namespace singa {

namespace ops {
struct RecurrentPass;
struct RowKernel;
}  // namespace ops

/// The kernels of one device. Only `ops` calls them, after checking shapes, and the function of the
/// same name there has the contract. Any thread may call. None allocates, except to make a plan.
class Backend {
 public:
  virtual ~Backend() = default;

  // Operands and sink arrive broadcast to one shape. A sink with a stride of 0 always adds.
  virtual void Fill(const Tensor& y, float value) = 0;
  virtual void Copy(const Tensor& x, const Sink& y) = 0;
  virtual void Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) = 0;
  virtual void UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value,
                             const Tensor& dy, const Sink& dx) = 0;
  virtual void Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
                      const Sink& y) = 0;

  /// Copy for a sink that collects sums, which here may also overwrite. Returns false, having done
  /// nothing, unless the back end has a kernel for these strides.
  virtual bool TrySum(const Tensor& /*x*/, const Sink& /*y*/) { return false; }

  virtual void Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation,
                           const Tensor& y) = 0;
  virtual void Dropout(const ops::DropoutSpec& spec, const Tensor& x, const Sink& y) = 0;
  virtual void MatMul(const Tensor& a, const ops::Factor& b, const Sink& c,
                      const ops::MatMulEpilogue& epilogue) = 0;
  // These two return false, having done nothing, unless the back end has one kernel for the work.
  /// y = TanhGelu(a b + bias). `bias` is optional, and so is `before`, which gets GELU's input.
  virtual bool TryMatMulWithGelu(const Tensor& /*a*/, const Tensor& /*b*/, const Tensor& /*bias*/,
                                 const Tensor& /*y*/, const Tensor& /*before*/) {
    return false;
  }
  /// c = a b, and `sums` is overwritten with those of a's rows (`factor` 0) or b's columns (1).
  virtual bool TryMatMulWithSums(const Tensor& /*a*/, const Tensor& /*b*/, const Sink& /*c*/,
                                 int /*factor*/, const Tensor& /*sums*/) {
    return false;
  }
  /// Returns true if the back end packed the factor.
  virtual bool PackFactor(const Tensor& /*b*/, const Tensor& /*room*/) { return false; }
  /// For a device whose precision is kInt8.
  virtual void PackInt8Factor(const Tensor& /*b*/, const Tensor& /*room*/) {}
  virtual void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) = 0;
  virtual void RunRows(const ops::RowKernel& kernel) = 0;
  /// Returns true if the back end ran all the steps. Otherwise the caller takes them one by one.
  virtual bool RunRecurrence(const ops::RecurrentPass& /*pass*/) { return false; }
  virtual void SquaredNorm(const Tensor& x, const Tensor& result) = 0;

  // These return true if the back end has a kernel of its own. Otherwise a row kernel is used.
  virtual bool TryLayerNorm(const ops::LayerNorm& /*norm*/, const Tensor& /*x*/,
                            const Tensor& /*y*/) {
    return false;
  }
  virtual bool TryLayerNormBackward(const ops::LayerNorm& /*norm*/, const Tensor& /*x*/,
                                    const Tensor& /*dy*/,
                                    const ops::LayerNorm::Gradients& /*gradients*/) {
    return false;
  }
  /// It adds to `dtable`.
  virtual bool TryLookUpBackward(const Tensor& /*ids*/, const Tensor& /*dy*/,
                                 const Tensor& /*dtable*/) {
    return false;
  }

  virtual void FindExtremes(ops::Extreme extreme, const Tensor& x, const Tensor& indices) = 0;
  virtual void Gather(const Tensor& x, const Tensor& indices, const Tensor& y) = 0;
  virtual void ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x) = 0;

  virtual void Softmax(const Tensor& x, const Tensor& y) = 0;
  virtual void SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) = 0;
  virtual void CrossEntropy(const ops::CrossEntropySpec& spec, const Tensor& scores,
                            const ops::CrossEntropyResults& results) = 0;
  virtual void CrossEntropyBackward(const ops::CrossEntropySpec& spec, const Tensor& scores,
                                    const Tensor& normalizers, const Tensor& step_labels,
                                    float scale, const Sink& dscores) = 0;
  virtual void TopKAccuracy(const ops::Targets& targets, const Tensor& scores, int64_t k,
                            const Tensor& tally) = 0;

  virtual std::unique_ptr<ops::ConvolutionPlan> PlanConvolution(
      const ops::ConvolutionSpec& spec) = 0;
  virtual std::unique_ptr<ops::PoolingPlan> PlanPooling(const ops::PoolingSpec& spec) = 0;
  virtual std::unique_ptr<ops::BatchNormPlan> PlanBatchNorm(const ops::BatchNormSpec& spec) = 0;
  virtual std::unique_ptr<ops::LrnPlan> PlanLrn(const ops::LrnSpec& spec) = 0;
  virtual std::unique_ptr<ops::AttentionPlan> PlanAttention(const ops::AttentionSpec& /*spec*/) {
    return nullptr;
  }
  virtual std::unique_ptr<ops::UpdatePlan> PlanUpdate(const ops::UpdateSpec& spec) = 0;

  virtual std::unique_ptr<ops::Readback> MakeReadback(size_t bytes) = 0;
  virtual std::unique_ptr<ops::RecordedWork> Record(const std::function<void()>& work) = 0;

  /// The FLOP/s of its float32 multiply-adds, if it has a more direct way to measure them than by a
  /// large product.
  virtual std::optional<double> MeasurePeak() { return std::nullopt; }

  /// Null if its devices have no way of their own to reach each other.
  virtual ops::Interconnect* interconnect() { return nullptr; }
};

}  // namespace singa
