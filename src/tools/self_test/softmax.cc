// Checks of softmax and the classification measures.

#include "ops/kernels/softmax.h"

#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

constexpr float kIgnored = 1;

constexpr Form kWide = {.wide = true};

Tensor WholeNumbers(Trial& trial, const std::string& name, const Shape& shape, int64_t below) {
  std::vector<float> values = trial.Values(name, shape.elements(), {0, 1000003});
  for (float& value : values) value = static_cast<float>(static_cast<int64_t>(value) % below);
  return trial.Upload(name, shape, values, kWide);
}

Tensor NewTally(Trial& trial, const std::string& name) {
  return trial.Output(name, {2}, Write::kOverwrite, kWide).tensor;
}

void KeepTally(Trial& trial, const std::string& name, const Tensor& tally) {
  trial.Keep("the sum of " + name, tally.Slice(0, 0, 1));
  trial.Keep("the count of " + name, tally.Slice(0, 1, 2));
}

void Softmax(Trial& trial, const Shape& shape) {
  trial.Begin("{}", shape);
  // These overflow unless the maximum is taken off.
  const Tensor x = trial.Input("x", shape, {}, {95, 100});
  const Tensor y = trial.Output("y", shape).tensor;
  ops::Softmax(x, y);
  trial.Keep("y", y);
  const Tensor dy = trial.Input("dy", shape, {}, {-50, 50});
  for (const Write write : kWrites) {
    const Sink dx = trial.Output("dx", shape, write);
    ops::SoftmaxBackward(y, dy, dx);
    trial.Keep(fmt::format("dx, {}", NameOf(write)), dx.tensor);
  }
  ops::Softmax(x, x);
  trial.Keep("y, in place", x);
  ops::SoftmaxBackward(y, dy, {dy});
  trial.Keep("dx, in place", dy);
}

void CrossEntropy(Trial& trial, const Shape& shape) {
  const int64_t rows = shape[0];
  for (const bool plain : {true, false}) {
    trial.Begin("{}, {}", shape, plain ? "plain" : "smoothed and weighted, with an ignored label");
    const Tensor step_labels = WholeNumbers(trial, "labels", {2 * rows}, shape[1]);
    step_labels.Slice(0, rows, rows + 1).Assign(std::array{kIgnored});
    const ops::CrossEntropySpec spec{
        .targets = {step_labels.Slice(0, rows, 2 * rows), plain ? NAN : kIgnored},
        .smoothing = plain ? 0 : 0.2F,
        .class_weights =
            trial.Input("weights", {shape[1]}, kWide, plain ? Range{1, 1} : Range{0.5, 2})};
    const Tensor scores = trial.Input("scores", shape, {}, {-4, 4});
    const ops::CrossEntropyResults results{
        .normalizers = trial.Output("the normalizers", {rows, 2}, Write::kOverwrite, kWide).tensor,
        .row_losses = trial.Output("the rows' losses", {rows}, Write::kOverwrite, kWide).tensor,
        .loss = NewTally(trial, "the loss"),
        .accuracy = NewTally(trial, "the accuracy"),
        .top_k = shape[1] / 2};
    ops::CrossEntropy(spec, scores, results);
    trial.Keep("the rows' losses", results.row_losses);
    KeepTally(trial, "the loss", results.loss);
    KeepTally(trial, "the accuracy", results.accuracy);
    for (const Write write : kWrites) {
      const Sink dscores = trial.Output("dscores", shape, write, {.misaligned = !plain});
      // This scale keeps the gradient as large as what it is added to.
      ops::CrossEntropyBackward(spec, scores, results.normalizers, step_labels,
                                static_cast<float>(rows), dscores);
      trial.Keep(fmt::format("dscores, {}", NameOf(write)), dscores.tensor);
    }
    const Tensor probabilities =
        trial.Output("the probabilities", shape, Write::kOverwrite, kWide).tensor;
    ops::Softmax(scores, probabilities);
    trial.Keep("the probabilities", probabilities);
  }
}

void TopKAccuracy(Trial& trial, const Shape& shape) {
  for (const int64_t k : {int64_t{1}, shape[1] / 2 + 1}) {
    trial.Begin("{}, k = {}", shape, k);
    const Tensor scores = WholeNumbers(trial, "scores", shape, 4);  // Full of ties.
    scores.Slice(0, 0, 1).Assign(std::vector(shape[1], NAN));
    const Tensor tally = NewTally(trial, "the accuracy");
    ops::TopKAccuracy({WholeNumbers(trial, "labels", {shape[0]}, shape[1]), kIgnored}, scores, k,
                      tally);
    KeepTally(trial, "the accuracy", tally);
  }
}

}  // namespace

void AddSoftmaxChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, Precisions precisions, Limit limit,
                       void (*work)(Trial&, const Shape&)) {
    catalog.AgainstCpu(name, precisions, limit, [work](Trial& trial) {
      // Rows for one warp, for several, and for several turns of a whole block.
      for (const Shape& shape : {Shape{161, 3}, Shape{9, 392}, Shape{5, 5001}}) work(trial, shape);
    });
    if (!catalog.large()) return;
    catalog.AgainstCpu(name + ", large", precisions, limit, [work](Trial& trial) {
      for (const Shape& shape : {Shape{2500, 1000}, Shape{24, 50257}}) work(trial, shape);
    });
  };
  add("Softmax", Precisions::kFloat32, Rounding, Softmax);
  add("CrossEntropy", Precisions::kStorage, Rounding, CrossEntropy);
  add("TopKAccuracy", Precisions::kFloat32, Exact, TopKAccuracy);
}

}  // namespace singa::self_test
