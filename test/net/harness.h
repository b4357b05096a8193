#pragma once

// What the numerical tests share: the devices, nets from text, and data on disk.
//
// A net built here may use these layers. They are a user's layers, so they add to gradients.
//   Source, ChannelsLastSource  Puts out its parameter "value", of the shape in `reshape_conf`.
//   Dot                         A loss: its input times fixed random weights, summed.
//   Square                      y = x^2, with every default of Layer.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "net/net_setup.h"
#include "singa/core/error.h"
#include "singa/net/neural_net.h"
#include "singa/train/worker.h"
#include "support/gpus.h"

namespace singa {

void PrintTo(const Shape& shape, std::ostream* out);
void PrintTo(const DeviceOptions& options, std::ostream* out);

namespace test {

using Values = std::vector<double>;
using NamedValues = std::map<std::string, Values>;
using Names = std::vector<std::string>;

/// Row-major doubles.
struct Array {
  Shape shape;
  Values values = Values(shape.elements());
};

/// Uniform in (low, high), fixed by `name`, and exact as floats.
Values RandomValues(int64_t count, const std::string& name, double low = -1, double high = 1);
Values Read(const Tensor& tensor);
void Assign(const Tensor& tensor, const Values& values);
/// A tensor that test/fixtures/make_fixtures.py computed with PyTorch.
Array Fixture(const std::string& name);

/// Whether each value is within `tolerance` times the largest expected magnitude. NaN never is.
testing::AssertionResult Near(const Values& actual, const Values& expected,
                              double tolerance = 1e-5);
/// The same, with that magnitude taken over all the entries.
testing::AssertionResult Near(const NamedValues& actual, const NamedValues& expected,
                              double tolerance = 1e-5);
testing::AssertionResult Contains(const std::string& text, const std::string& part);

/// Whether `work` throws that exception with `part` in its message. A FieldError's field comes
/// first, as in "layer[1].type: ...".
template <typename Exception = InputError>
testing::AssertionResult Refuses(const std::function<void()>& work, const std::string& part) {
  try {
    work();
  } catch (const Exception& error) {
    const auto* const located = dynamic_cast<const FieldError*>(&error);
    return Contains((located != nullptr ? located->field() + ": " : "") + error.what(), part);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// The text of a layer that puts out a parameter.
std::string Source(const std::string& name, const Shape& shape, Layout layout = Layout::kRowMajor);
/// The text of an input of about-standardised random samples, read in order.
std::string RandomInput(int64_t batch_size, const Shape& sample, int classes = 3);
/// The weights of the Dot layer of that name.
Values DotWeights(const std::string& name, int64_t count);
/// What that Dot layer read in the last forward pass.
Array SeenBy(const NeuralNet& net, const std::string& dot);

Param& ParamOf(const NeuralNet& net, const std::string& name);
NamedValues ValuesOf(const NeuralNet& net);
NamedValues GradientsOf(const NeuralNet& net);
Names LayerNames(const NeuralNet& net);
/// The weighted loss of the last forward pass. Dot layers give theirs in double precision.
double Objective(NeuralNet& net);
/// Loads a batch, and runs both passes.
void Propagate(NeuralNet& net, const BatchPosition& position = {});

/// A temporary file that lasts as long as this object.
class TempFile {
 public:
  explicit TempFile(const std::string& content);
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;
  ~TempFile();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Samples and their labels in temporary IDX files of floats.
class IdxData {
 public:
  IdxData(const Array& samples, const Values& labels);
  /// For a net that needs only the labels.
  explicit IdxData(const Values& labels) : IdxData({{std::ssize(labels), 1}}, labels) {}

  /// The text of an input named "data" that reads them in order.
  std::string Input(int64_t batch_size) const;

 private:
  TempFile samples_, labels_;
};

/// A worker with its training net.
class Trainer {
 public:
  /// `settings` is the text of a job without its net.
  Trainer(const std::string& settings, const std::string& layers,
          const std::shared_ptr<Device>& device);

  NeuralNet& net() const { return *net_; }
  BPWorker& worker() { return worker_; }
  /// Returns the loss of the step's last batch. Allocates only what the worker does.
  double Step();
  /// Returns the loss of each step.
  Values Train(int steps);

 private:
  std::shared_ptr<NeuralNet> net_;
  BPWorker worker_{0, 0};
  std::unique_ptr<Performance> performance_;
};

/// The devices that every computing test runs on.
std::vector<DeviceOptions> AllDevices();

class DeviceTest : public testing::TestWithParam<DeviceOptions> {
 protected:
  /// Skips the test if this machine lacks the device.
  void SetUp() override;

  const std::shared_ptr<Device>& device() const { return device_; }
  /// `layers` is the text of a NetProto.
  std::unique_ptr<NeuralNet> BuildAs(const std::string& layers, NetSetup setup) const;
  std::unique_ptr<NeuralNet> Build(const std::string& layers,
                                   const NetOptions& options = {}) const {
    return BuildAs(layers, {options});
  }
  Tensor ToTensor(const Array& array) const;

 private:
  std::shared_ptr<Device> device_;
};

#define SINGA_ON_EVERY_DEVICE(Suite)                                   \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(AllDevices()), \
                           testing::PrintToStringParamName())

}  // namespace test
}  // namespace singa
