// Builds a net layer by layer, and fits it to a parabola in a loop of its own.

#include <singa/singa.h>

#include <cmath>
#include <iostream>

int main() try {
  singa::NetBuilder builder;
  builder.Input("x", {32, 1}, singa::Shape{32, 1})
      .Add("type: kInnerProduct innerproduct_conf { num_output: 16 }")
      .Add("type: kTanh")
      .Add("type: kInnerProduct innerproduct_conf { num_output: 1 }")
      .Add("type: kEuclideanLoss");
  const auto net = builder.Build();
  const auto updater = singa::MakeUpdater("type: kAdam learning_rate { base_lr: 0.02 }", *net);

  std::vector<float> x(32), y(32);
  for (int step = 0; step < 500; ++step) {
    for (int i = 0; i < 32; ++i) {
      x[i] = static_cast<float>(std::sin(32 * step + i));
      y[i] = x[i] * x[i];
    }
    net->Feed(step, x, y);
    net->Forward(true);
    net->Backward();
    updater->Update(step);
  }
  builder.Save(*net, "parabola.safetensors");

  const float quarter = singa::Model::Load("parabola.safetensors").Predict(std::vector{0.5F})[0];
  std::cout << "0.5 squared is about " << quarter << '\n';
  return std::fabs(quarter - 0.25F) < 0.05F ? 0 : 1;
} catch (const singa::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
