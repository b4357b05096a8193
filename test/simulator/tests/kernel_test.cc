#include <numeric>

#include "simulator/tests/fixture.h"
#include "simulator/tests/kernels.h"

namespace singa::simulator {
namespace {

class KernelTest : public SimulatorTest {
 protected:
  /// Ends the process, with 0 if the stream's work fails and leaves device 0 alone crashed.
  void ExitIfKernelFails() {
    const bool sticky = cudaStreamSynchronize(stream) == cudaErrorLaunchFailure &&
                        cudaGetLastError() == cudaErrorLaunchFailure &&
                        cudaGetLastError() == cudaErrorLaunchFailure &&
                        LeaveBeforeBarrier(stream) == cudaErrorLaunchFailure;
    cudaSetDevice(1);
    stream = NewStream();
    float* sum = Fresh(1);
    SumBlocks(stream, Upload(Floats(64, 1)), sum, 1, 64, true);
    std::_Exit(sticky && Download(sum, 1)[0] == 64 ? 0 : 1);
  }
};

TEST_F(KernelTest, ThreadsKnowWhereTheyAreInBothOrders) {
  Floats expected;
  for (int i = 0; i < 48; ++i) {
    const int digits = i / 16 * 1000 + i / 8 % 2 * 100 + i / 4 % 2 * 10 + i % 4;
    expected.push_back(digits);
  }
  for (int launch = 0; launch < 2; ++launch) {
    float* data = Fresh(48);
    EXPECT_OK(WriteCoordinates(stream, data));
    EXPECT_EQ(Download(data, 48), expected);
  }
}

TEST_F(KernelTest, ShufflesAndBarriersSumBlocks) {
  Floats values(2048);
  std::iota(values.begin(), values.end(), 0);
  const float* data = Upload(values);
  float* sums = Fresh(3);
  for (int launch = 0; launch < 2; ++launch) {
    EXPECT_OK(SumBlocks(stream, data, sums, 3, 64, true));
    EXPECT_EQ(Download(sums, 3), (Floats{2016, 6112, 10208}));
  }
  EXPECT_OK(SumBlocks(stream, data, sums, 2, 1024, true));
  EXPECT_EQ(Download(sums, 2), (Floats{523776, 1572352}));
}

TEST_F(KernelTest, MissingBarrierGivesAWrongSumInOneOfTwoLaunches) {
  float* sum = Fresh(1);
  int wrong = 0;
  for (const float value : {3, 5}) {
    EXPECT_OK(SumBlocks(stream, Upload(Floats(64, value)), sum, 1, 64, false));
    if (Download(sum, 1)[0] != 64 * value) ++wrong;
  }
  EXPECT_EQ(wrong, 1);
}

TEST_F(KernelTest, DivergenceCrashesTheDevice) {
  const auto crashed = testing::ExitedWithCode(0);
  EXPECT_EXIT((LeaveBeforeBarrier(stream), ExitIfKernelFails()), crashed, "4 of 64 threads ended");
  EXPECT_EXIT((MeetAtTwoBarriers(stream), ExitIfKernelFails()), crashed, "at two barriers");
  EXPECT_EXIT((SumBlocks(stream, Fresh(48), Fresh(1), 1, 48, true), ExitIfKernelFails()), crashed,
              "16 threads wait for lanes");
}

TEST_F(KernelTest, MisalignedVectorLoadTraps) {
  const float* from = Upload({1, 2, 3, 4, 5});
  float* to = Fresh(4);
  EXPECT_OK(CopyFourFloats(stream, to, from));
  EXPECT_EQ(Download(to, 4), (Floats{1, 2, 3, 4}));
  EXPECT_DEATH((CopyFourFloats(stream, to, from + 1), cudaStreamSynchronize(stream)), "");
}

TEST_F(KernelTest, BadLaunchesAreRefused) {
  float* data = Fresh(1);
  constexpr cudaError_t kStatus = cudaErrorInvalidConfiguration;
  EXPECT_REFUSED(Add(stream, data, 0, 1, 0), kStatus, "the grid is 0 x 1 x 1");
  EXPECT_REFUSED(Add(stream, data, 0, 1, {1, 65536}), kStatus, "the grid is 1 x 65536");
  EXPECT_REFUSED(Add(stream, data, 0, 1, 1, {64, 32}), kStatus, "2048 threads");
  EXPECT_REFUSED(PassTooManyBytes(stream), cudaErrorInvalidValue, "4100 bytes");
  EXPECT_REFUSED(Add(nullptr, data, 1, 1), cudaErrorInvalidResourceHandle, "default stream");
  float on_host = 0;
  EXPECT_REFUSED(Add(stream, &on_host, 1, 1), cudaErrorInvalidValue, "pageable host memory");
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

}  // namespace
}  // namespace singa::simulator
