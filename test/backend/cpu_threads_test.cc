// The CPU back end beside other threads, and as a guest in a host that uses OpenMP.

#include <omp.h>

#include <latch>
#include <thread>

#include "net/harness.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

TEST(CpuThreadsTest, ConcurrentProductsWithDifferentThreadCountsAreRight) {
  // Small whole numbers make every sum exact. Factors that repeat every 7 rows and every 11 columns
  // leave only 77 sums to work out here.
  constexpr int kSize = 512;
  std::vector<float> a(kSize * kSize);
  std::vector<float> b(a.size());
  std::vector<float> expected(a.size());
  for (int i = 0; i < kSize * kSize; ++i) {
    a[i] = static_cast<float>((i / kSize % 7 + 1) * (i % kSize) % 13 - 6);
    b[i] = static_cast<float>((i % kSize % 11 + 1) * (i / kSize) % 17 - 8);
  }
  for (int i = 0; i < kSize * kSize; ++i) {
    const int row = i / kSize;
    const int column = i % kSize;
    if (row >= 7 || column >= 11) {
      expected[i] = expected[row % 7 * kSize + column % 11];
      continue;
    }
    for (int k = 0; k < kSize; ++k) expected[i] += a[row * kSize + k] * b[k * kSize + column];
  }

  std::latch start(3);
  const auto multiply = [&](int threads) {
    const auto device = Device::Open({.name = "cpu", .threads = threads});
    const Tensor left = Tensor::FromValues({kSize, kSize}, a, device);
    const Tensor right = Tensor::FromValues({kSize, kSize}, b, device);
    omp_set_num_threads(threads + 1);
    start.arrive_and_wait();
    for (int round = 0; round < 20; ++round) {
      EXPECT_TRUE(MatMul(left, right).ToVector() == expected) << threads << " threads";
    }
    EXPECT_EQ(omp_get_max_threads(), threads + 1);
  };
  const std::jthread two(multiply, 2);
  const std::jthread four(multiply, 4);
  const std::jthread one(multiply, 1);
}

TEST(CpuThreadsTest, TrainingLeavesTheHostsThreadCountAndIgnoresIt) {
  const auto train = [](int host_threads) {
    NamedValues values;
    std::thread([&] {
      omp_set_num_threads(host_threads);
      Trainer trainer("", RandomInput(16, {3, 24, 24}) + R"(
          layer { type: kConvolution convolution_conf { num_filters: 8 } }
          layer { type: kBatchNorm }
          layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
          layer { type: kSoftmaxLoss })",
                      Device::Open({.name = "cpu", .threads = 3}));
      trainer.Train(3);
      EXPECT_EQ(omp_get_max_threads(), host_threads);
      values = ValuesOf(trainer.net());
    }).join();
    return values;
  };
  EXPECT_TRUE(Near(train(1), train(5), 0));
}

}  // namespace
}  // namespace singa::test
