// The CPU back end inside a program with its own ideas about threads and arithmetic.

#include <limits>

#include "net/harness.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

TEST(CpuGuestTest, AThreadedConvolutionInsideAParallelRegionIsRefusedAndDoesNotHang) {
  Trainer trainer("train_steps: 1", RandomInput(8, {3, 6, 6}) + R"(
      layer { type: kConvolution convolution_conf { num_filters: 8 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { type: kSoftmaxLoss })",
                  Device::Open({.name = "cpu", .threads = 2}));
#pragma omp parallel num_threads(2)
#pragma omp single
  EXPECT_TRUE(Refuses<Error>([&] { trainer.Step(); }, "threads = 1"));
}

#ifdef __x86_64__
TEST(CpuGuestTest, KernelsFlushSubnormalsAndTheHostDoesNot) {
  const auto device = Device::Open({.name = "cpu"});
  const volatile float least = std::numeric_limits<float>::min();
  EXPECT_EQ(Multiply(Full({1}, least, device), Full({1}, 0.5F, device)).ToVector()[0], 0);
  EXPECT_GT(least * 0.5F, 0);
}
#endif

}  // namespace
}  // namespace singa::test
