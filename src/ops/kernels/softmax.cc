#include "ops/kernels/softmax.h"

#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

void RequireScores(const Tensor& scores) {
  Require(scores.shape().rank() == 2 && scores.IsDense() && scores.shape()[1] > 0,
          "softmax needs row-major [rows, classes], not {}", scores.shape());
}

void RequireTargets(const Targets& targets, const Tensor& scores) {
  Require(scores.shape().rank() == 2 && scores.shape()[1] > 0,
          "scores must be [rows, classes], not {}", scores.shape());
  RequireRows("the scores", scores, scores.shape());
  RequireDense("the labels", targets.labels, {scores.shape()[0]});
}

void RequireSpec(const CrossEntropySpec& spec, const Tensor& scores) {
  RequireTargets(spec.targets, scores);
  RequireDense("the class weights", spec.class_weights, {scores.shape()[1]});
}

}  // namespace

void Softmax(const Tensor& x, const Tensor& y) {
  RequireScores(x);
  RequireDense("softmax's output", y, x.shape());
  BackendOf(x, y).Softmax(x, y);
}

void SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) {
  if (!dx) return;
  RequireScores(y);
  RequireDense("softmax's output gradient", dy, y.shape());
  RequireDense("softmax's input gradient", dx.tensor, y.shape());
  BackendOf(y, dy, dx.tensor).SoftmaxBackward(y, dy, dx);
}

void CrossEntropy(const CrossEntropySpec& spec, const Tensor& scores,
                  const CrossEntropyResults& results) {
  RequireSpec(spec, scores);
  RequireDense("the normalizers", results.normalizers, {scores.shape()[0], 2});
  RequireDense("the row losses", results.row_losses, {scores.shape()[0]});
  RequireDense("the loss's tally", results.loss, {2});
  RequireDense("the accuracy's tally", results.accuracy, {2});
  BackendOf(scores, results.normalizers, results.row_losses, results.loss, results.accuracy)
      .CrossEntropy(spec, scores, results);
}

void CrossEntropyBackward(const CrossEntropySpec& spec, const Tensor& scores,
                          const Tensor& normalizers, const Tensor& step_labels, float scale,
                          const Sink& dscores) {
  if (!dscores) return;
  RequireSpec(spec, scores);
  RequireDense("the normalizers", normalizers, {scores.shape()[0], 2});
  RequireDense("the step's labels", step_labels, step_labels.shape());
  if (!dscores.tensor.IsSameView(scores)) {
    RequireScores(scores);
    RequireDense("the scores' gradient", dscores.tensor, scores.shape());
  }
  BackendOf(scores, normalizers, step_labels, dscores.tensor)
      .CrossEntropyBackward(spec, scores, normalizers, step_labels, scale, dscores);
}

void TopKAccuracy(const Targets& targets, const Tensor& scores, int64_t k, const Tensor& tally) {
  RequireTargets(targets, scores);
  RequireDense("the tally", tally, {2});
  BackendOf(scores, targets.labels, tally).TopKAccuracy(targets, scores, k, tally);
}

}  // namespace singa::ops
