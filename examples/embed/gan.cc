// Trains a generator of numbers around 3 against a critic. They are two nets, and the critic's
// gradient by its input trains the generator.

#include <singa/singa.h>

#include <cmath>
#include <iostream>
#include <numeric>
#include <random>

int main() try {
  constexpr int kRows = 64;
  const auto generator =
      singa::NetBuilder()
          .Input("noise", {kRows, 1})
          .Add("name: 'fake' type: kInnerProduct innerproduct_conf { num_output: 1 }")
          .Build({.output_gradients = {"fake"}});
  const auto critic = singa::NetBuilder()
                          .Input("x", {kRows, 1}, singa::Shape{kRows, 1})
                          .Add("type: kInnerProduct innerproduct_conf { num_output: 16 }")
                          .Add("type: kTanh")
                          .Add("type: kInnerProduct innerproduct_conf { num_output: 1 }")
                          .Add("type: kBinaryCrossEntropyLoss")
                          .Build({.input_gradients = {"x"}});
  const char* const adam = "type: kAdam adam_conf { beta1: 0.5 } learning_rate { base_lr: 0.01 }";
  const auto generator_updater = singa::MakeUpdater(adam, *generator);
  const auto critic_updater = singa::MakeUpdater(adam, *critic);

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the run is to repeat.
  const auto draw = [&](float mean) {
    std::vector<float> values(kRows);
    for (float& value : values) value = std::normal_distribution(mean, 1.0F)(random);
    return values;
  };
  std::vector<float> fake;
  for (int step = 0; step < 1500; ++step) {
    const auto judge = [&](const std::vector<float>& x, float label, singa::Write write) {
      critic->Feed(step, x, std::vector(x.size(), label));
      critic->Forward(true);
      critic->Backward(write);
    };
    generator->Feed(step, draw(0));
    generator->Forward(true);
    fake = generator->layer("fake").data().ToVector();

    judge(draw(3), 1, singa::Write::kOverwrite);
    judge(fake, 0, singa::Write::kAdd);
    critic_updater->Update(step);

    judge(fake, 1, singa::Write::kOverwrite);
    generator->BackwardFrom({critic->layer("x").grad()});
    generator_updater->Update(step);
  }

  const float mean = std::accumulate(fake.begin(), fake.end(), 0.0F) / kRows;
  std::cout << "the generated numbers lie around " << mean << '\n';
  return std::fabs(mean - 3) < 0.6F ? 0 : 1;
} catch (const singa::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
