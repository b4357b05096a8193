#pragma once

// For what only a GPU does. Everything else is tested on every device alike.

#include "net/harness.h"

namespace singa::test {

/// Runs on the simulator, which must find no fault with any call, and on a real GPU.
class GpuTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && simulated()) refusals_ = SimulatorCounters().refusals;
  }
  void TearDown() override {
    if (IsSkipped() || !simulated()) return;
    EXPECT_EQ(SimulatorCounters().refusals, refusals_);
  }

  static bool simulated() { return GetParam().name.starts_with("simulated"); }
  /// Opens this test's GPU once more.
  static std::shared_ptr<Device> Open(DeviceOptions options) {
    options.name = GetParam().name;
    return Device::Open(options);
  }

 private:
  int64_t refusals_ = 0;
};

inline std::vector<DeviceOptions> AllGpus() {
  std::vector<DeviceOptions> devices = AllDevices();
  std::erase_if(devices, [](const DeviceOptions& device) { return device.name == "cpu"; });
  return devices;
}

#define SINGA_ON_EVERY_GPU(Suite)                                   \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(AllGpus()), \
                           testing::PrintToStringParamName())

/// For a suite that counts calls or injects faults.
#define SINGA_ON_THE_SIMULATOR(Suite)                                     \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(AllGpus().front()), \
                           testing::PrintToStringParamName())

/// After an input of images, a net that has each kind of kernel that is not ours.
inline constexpr const char* kSmallResNet = R"(
    layer { name: "stem" type: kConvolution convolution_conf { num_filters: 8 pad: 1 } }
    layer { type: kReLU }
    layer { residual: true
      layer { type: kConvolution convolution_conf { num_filters: 8 pad: 1 bias_term: false } }
      layer { type: kBatchNorm } }
    layer { type: kReLU }
    layer { type: kPooling pooling_conf { kernel: 2 stride: 2 } }
    layer { name: "hidden" type: kInnerProduct innerproduct_conf { num_output: 16 } }
    layer { type: kReLU }
    layer { type: kDropout }
    layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { type: kSoftmaxLoss })";

}  // namespace singa::test
