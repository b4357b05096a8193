// Checks of softmax and the classification measures.

#include "ops/softmax.h"

#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

constexpr float kIgnored = 1;

Tensor WholeNumbers(Trial& trial, const std::string& name, const Shape& shape, int64_t below) {
  std::vector<float> values = trial.Values(name, shape.elements(), {0, 1000003});
  for (float& value : values) value = static_cast<float>(static_cast<int64_t>(value) % below);
  return trial.Holding(name, shape, values);
}

void KeepTally(Trial& trial, const Tensor& tally) {
  trial.Keep("the tally's sum", tally.Slice(0, 0, 1));
  trial.Keep("the tally's count", tally.Slice(0, 1, 2));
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
            trial.Input("weights", {shape[1]}, {}, plain ? Range{1, 1} : Range{0.5, 2})};
    const Tensor probabilities = trial.Output("the probabilities", shape).tensor;
    const Tensor tally = trial.Output("the tally", {2}).tensor;
    ops::CrossEntropy(spec, trial.Input("scores", shape, {}, {-4, 4}), probabilities,
                      trial.Output("the rows' losses", {rows}).tensor, tally);
    trial.Keep("the probabilities", probabilities);
    KeepTally(trial, tally);
    for (const Write write : kWrites) {
      const Sink dscores = trial.Output("dscores", shape, write);
      // This scale keeps the gradient as large as what it is added to.
      ops::CrossEntropyBackward(spec, probabilities, step_labels, static_cast<float>(rows),
                                dscores);
      trial.Keep(fmt::format("dscores, {}", NameOf(write)), dscores.tensor);
    }
  }
}

void TopKAccuracy(Trial& trial, const Shape& shape) {
  for (const int64_t k : {int64_t{1}, shape[1] / 2 + 1}) {
    trial.Begin("{}, k = {}", shape, k);
    const Tensor scores = WholeNumbers(trial, "scores", shape, 4);  // Full of ties.
    scores.Slice(0, 0, 1).Assign(std::vector(shape[1], NAN));
    const Tensor tally = trial.Output("the tally", {2}).tensor;
    ops::TopKAccuracy({WholeNumbers(trial, "labels", {shape[0]}, shape[1]), kIgnored}, scores, k,
                      tally);
    KeepTally(trial, tally);
  }
}

}  // namespace

void AddSoftmaxChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, Limit limit, void (*work)(Trial&, const Shape&)) {
    catalog.AgainstCpu(name, Precisions::kFloat32, limit, [work](Trial& trial) {
      // Rows for one warp, for several, and for several turns of a whole block.
      for (const Shape& shape : {Shape{61, 3}, Shape{9, 72}, Shape{5, 1001}}) work(trial, shape);
    });
    if (!catalog.large()) return;
    catalog.AgainstCpu(name + ", large", Precisions::kFloat32, limit,
                       [work](Trial& trial) { work(trial, {2500, 1000}); });
  };
  add("Softmax", Rounding, Softmax);
  add("CrossEntropy", Rounding, CrossEntropy);
  add("TopKAccuracy", Exact, TopKAccuracy);
}

}  // namespace singa::self_test
