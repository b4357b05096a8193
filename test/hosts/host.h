#pragma once

#include <singa/singa.h>

#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace host {

inline void Expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("expected that " + what);
}

/// A small job, with `layer` between its input of 8 values and its classifier.
inline singa::Job JobWith(const std::string& layer) {
  return singa::Job::FromString(R"(
    train_steps: 30
    updater { type: kAdam learning_rate { base_lr: 0.05 } }
    neuralnet {
      layer {
        type: kRandomInput
        random_conf { num_samples: 4 num_classes: 3 }
        store_conf { batchsize: 4 shape: 8 mean_value: 128 std_value: 74 }
      }
      layer { )" + layer + R"( }
      layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { type: kSoftmaxLoss }
    })");
}

inline void ExpectToLearn(const singa::Job& job) {
  std::vector<double> losses;
  singa::Driver(job, {.name = "cpu", .threads = 1})
      .Train({.folder = "runs/host",
              .existing = singa::ExistingRun::kOverwrite,
              .on_step = [&](const singa::RunProgress& now) { losses.push_back(now.loss); }});
  Expect(losses.size() == 30 && losses.back() < losses.front() / 2, "30 steps halve the loss");
}

/// The exit status for running `body`.
template <typename Body>
int Run(const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace host
