#include <cmath>
#include <csignal>
#include <set>
#include <thread>

#include "simulator/tests/fixture.h"
#include "simulator/tests/kernels.h"

namespace singa::simulator {
namespace {

using DeviceTest = SimulatorTest;
using MemoryTest = SimulatorTest;
using QueueTest = SimulatorTest;
using CaptureTest = SimulatorTest;

TEST_F(DeviceTest, KnobsShapeTheMachine) {
  int number = -1;
  cudaDeviceProp properties{};
  EXPECT_OK(cudaGetDeviceProperties(&properties, 1));
  EXPECT_STREQ(properties.name, "Simulated GPU");
  EXPECT_EQ(properties.major, 9);
  EXPECT_REFUSED(cudaSetDevice(2), cudaErrorInvalidDevice, "no device 2");
  SetKnob("CAPABILITY", "75");
  SetKnob("MULTIPROCESSORS", "132");
  EXPECT_OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_EQ(properties.major * 10 + properties.minor, 75);
  EXPECT_EQ(properties.multiProcessorCount, 132);
  SetKnob("GPUS", "0");
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorNoDevice);
  SetKnob("FAULT", "old_driver");
  EXPECT_EQ(cudaGetDeviceCount(&number), cudaErrorInsufficientDriver);
  EXPECT_EQ(number, -1);
  EXPECT_OK(cudaDriverGetVersion(&number));
  EXPECT_EQ(number, 12040);
  SetKnob("FAULT", "typo");
  EXPECT_DEATH(cudaGetDeviceCount(&number), "must be one of none, no_driver");
}

TEST_F(DeviceTest, StreamsAndMemoryBelongToOneDevice) {
  float* data = Fresh(1);
  EXPECT_OK(cudaSetDevice(1));
  EXPECT_REFUSED(Add(stream, data, 1, 1), cudaErrorInvalidResourceHandle, "belongs to device 0");
  EXPECT_REFUSED(Add(NewStream(), data, 1, 1), cudaErrorInvalidValue, "is on device 0");
  std::thread([&] { EXPECT_OK(Add(stream, data, 1, 1)); }).join();
}

TEST_F(DeviceTest, AThreadHasNoContextUntilItSetsADevice) {
  void* function = nullptr;
  ASSERT_EQ(
      cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, 12000, cudaEnableDefault),
      cudaSuccess);
  const auto context = [&] {
    void* current = nullptr;
    EXPECT_OK(reinterpret_cast<int (*)(void**)>(function)(&current));
    return current;
  };
  std::thread([&] {
    int device = -1;
    EXPECT_OK(cudaGetDevice(&device));
    EXPECT_EQ(device, 0);
    EXPECT_EQ(context(), nullptr);
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_NE(context(), nullptr);
  }).join();
}

TEST_F(MemoryTest, HostTouchDies) {
  const auto segfault = testing::KilledBySignal(SIGSEGV);
  const volatile float* data = Upload({1});
  EXPECT_EXIT(std::_Exit(*data), segfault, "");
  volatile float* huge = Fresh(size_t{1} << 30);
  EXPECT_EXIT(*huge = 1, segfault, "");
}

TEST_F(MemoryTest, ReusedRangesArePoisonedAndMerged) {
  float* first = nullptr;
  float* second = nullptr;
  EXPECT_OK(cudaMalloc(&first, 4000));
  EXPECT_OK(cudaMalloc(&second, 4000));
  const float* neighbour = Upload({7});
  EXPECT_OK(cudaMemsetAsync(first, 0, 4000, stream));
  EXPECT_OK(cudaFree(first));
  EXPECT_OK(cudaFree(second));
  EXPECT_REFUSED(cudaFree(second), cudaErrorInvalidValue, "not the start of a live block");
  EXPECT_REFUSED(cudaMemsetAsync(first, 0, 4, stream), cudaErrorInvalidValue, "no live block");
  EXPECT_EQ(Fresh(2000), first);
  EXPECT_TRUE(std::isnan(Download(first, 1)[0]));
  EXPECT_EQ(Download(neighbour, 1)[0], 7);
}

TEST_F(MemoryTest, StrayWriteIsFoundOnFree) {
  float* data = Fresh(4);
  const float* values = Upload({1, 2, 3, 4});
  EXPECT_EXIT(std::_Exit((CopyFourFloats(stream, data + 4, values),
                          cudaFree(data) == cudaErrorIllegalAddress ? 0 : 1)),
              testing::ExitedWithCode(0), "wrote at offset 16 of a block of 16 bytes");
}

TEST_F(MemoryTest, CopiesCheckRangeAndKind) {
  float* data = Fresh(4);
  float host[8] = {};
  constexpr cudaError_t kStatus = cudaErrorInvalidValue;
  EXPECT_REFUSED(cudaMemcpyAsync(data + 1, host, 16, cudaMemcpyHostToDevice, stream), kStatus,
                 "16 bytes from offset 4");
  EXPECT_REFUSED(cudaMemcpyAsync(host, data, 4, cudaMemcpyDeviceToDevice, stream), kStatus,
                 "pageable");
  EXPECT_REFUSED(cudaMemcpyAsync(data, data + 2, 4, cudaMemcpyHostToDevice, stream), kStatus,
                 "not on the host");
  EXPECT_REFUSED(cudaMemcpyAsync(data, data + 1, 8, cudaMemcpyDeviceToDevice, stream), kStatus,
                 "overlap");
  const auto type = [](const void* pointer) {
    cudaPointerAttributes attributes{};
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  EXPECT_EQ(type(data + 3), cudaMemoryTypeDevice);
  EXPECT_EQ(type(PinnedCell(0)), cudaMemoryTypeHost);
  EXPECT_EQ(type(host), cudaMemoryTypeUnregistered);
}

TEST_F(MemoryTest, RunsOut) {
  SetKnob("MEMORY_MB", "1");
  Fresh<char>(1000000);
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(free, 48576);
  void* more = nullptr;
  EXPECT_EQ(cudaMalloc(&more, free + 1), cudaErrorMemoryAllocation);
}

TEST_F(QueueTest, PinnedSourceIsReadLateAndPageableSourceAtOnce) {
  float* data = Fresh(2);
  float* pinned = PinnedCell(1);
  float pageable = 1;
  EXPECT_OK(cudaMemcpyAsync(data, pinned, 4, cudaMemcpyHostToDevice, stream));
  EXPECT_OK(cudaMemcpyAsync(data + 1, &pageable, 4, cudaMemcpyHostToDevice, stream));
  *pinned = pageable = 2;
  EXPECT_EQ(Download(data, 2), (Floats{2, 1}));
}

TEST_F(QueueTest, EventWaitRunsOnlyUpToTheEvent) {
  float* cell = PinnedCell(0);
  cudaEvent_t start = Record(stream);
  EXPECT_OK(Add(stream, cell, 1, 1));
  cudaEvent_t end = Record(stream);
  EXPECT_OK(Add(stream, cell, 1, 10));
  EXPECT_EQ(*cell, 0);
  float milliseconds = 0;
  EXPECT_REFUSED(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady, "waited");
  EXPECT_OK(cudaEventSynchronize(end));
  EXPECT_EQ(*cell, 1);
  EXPECT_OK(cudaEventElapsedTime(&milliseconds, start, end));
  EXPECT_FLOAT_EQ(milliseconds, 0.002F);
  EXPECT_REFUSED(cudaEventElapsedTime(&milliseconds, start, Record(stream, cudaEventDisableTiming)),
                 cudaErrorInvalidResourceHandle, "cudaEventDisableTiming");
}

TEST_F(QueueTest, EachMissingWaitBetweenStreamsShows) {
  cudaStream_t writer = NewStream();
  // A slot is written, read on another stream, and written again.
  const auto outcomes = [&](bool reader_waits, bool writer_waits) {
    std::set<float> seen;
    for (int trial = 0; trial < 30; ++trial) {
      float* slot = Upload({0});
      float* copy = Fresh(1);
      Add(writer, slot, 1, 1);
      if (reader_waits) cudaStreamWaitEvent(stream, Record(writer));
      cudaMemcpyAsync(copy, slot, 4, cudaMemcpyDeviceToDevice, stream);
      if (writer_waits) cudaStreamWaitEvent(writer, Record(stream));
      Add(writer, slot, 1, 1);
      seen.insert(Download(copy, 1)[0]);
    }
    return seen;
  };
  EXPECT_EQ(outcomes(true, true), (std::set<float>{1}));
  EXPECT_EQ(outcomes(false, true), (std::set<float>{0, 1}));
  EXPECT_EQ(outcomes(true, false), (std::set<float>{1, 2}));
}

TEST_F(QueueTest, ThreadsShareTheDevice) {
  const float* ones = Upload(Floats(64, 1));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([ones, own = NewStream(), sum = PinnedCell(0)] {
      for (int step = 0; step < 100; ++step) {
        EXPECT_OK(SumBlocks(own, ones, sum, 1, 64, true));
        EXPECT_OK(Add(own, sum, 1, step));
        EXPECT_OK(cudaStreamSynchronize(own));
        EXPECT_EQ(*sum, 64 + step);
      }
    });
  }
}

TEST_F(CaptureTest, RunsNothingAndFreezesArguments) {
  float* data = Upload(Floats(100, 0));
  const Counters before = SingaSimulatorCounters();
  BeginCapture();
  for (const float amount : {1, 10}) EXPECT_OK(Add(stream, data, 100, amount));
  cudaGraphExec_t graph = EndCapture();
  EXPECT_EQ(Download(data, 100), Floats(100, 0));
  for (int launch = 0; launch < 3; ++launch) EXPECT_OK(cudaGraphLaunch(graph, stream));
  EXPECT_OK(cudaGraphExecDestroy(graph));
  EXPECT_EQ(Download(data, 100), Floats(100, 33));
  const Counters after = SingaSimulatorCounters();
  EXPECT_EQ(after.kernel_launches, before.kernel_launches);
  EXPECT_EQ(after.graph_launches, before.graph_launches + 3);
  EXPECT_EQ(after.stream_waits, before.stream_waits + 2);
}

TEST_F(CaptureTest, ForbiddenCallsSpoilIt) {
  float* data = Fresh(1);
  cudaEvent_t outside = Record(stream);
  void* block = nullptr;
  const auto check = [&](const auto& call, cudaError_t status = cudaErrorStreamCaptureUnsupported) {
    BeginCapture();
    EXPECT_REFUSED(call(), status, "capture");
    EXPECT_EQ(Add(stream, data, 1, 1), cudaErrorStreamCaptureInvalidated);
    ExpectCaptureSpoilt();
  };
  float host = 0;
  check([&] { return cudaStreamSynchronize(stream); });
  check([&] { return cudaEventSynchronize(outside); });
  check([&] { return cudaMalloc(&block, 4); });
  check([&] { return cudaMallocHost(&block, 4); });
  check([&] { return cudaFree(data); });
  check([&] { return cudaMemcpyAsync(data, &host, 4, cudaMemcpyHostToDevice, stream); });
  check([&] { return cudaStreamWaitEvent(stream, outside); }, cudaErrorStreamCaptureIsolation);
  check([&] { return cudaEventSynchronize(Record(stream)); }, cudaErrorCapturedEvent);

  BeginCapture();
  std::thread([&] { Fresh(1); }).join();  // Other threads are free to allocate.
  EXPECT_NE(EndCapture(), nullptr);
}

TEST_F(CaptureTest, BranchesMustRejoinAndRunInEitherOrder) {
  cudaStream_t side = NewStream();
  float* data = Upload({0, 0});
  const auto fork = [&] {
    BeginCapture();
    EXPECT_OK(cudaMemsetAsync(data, 0, 8, stream));
    EXPECT_OK(cudaStreamWaitEvent(side, Record(stream)));
    EXPECT_OK(Add(side, data, 1, 1));
    EXPECT_OK(cudaMemcpyAsync(data + 1, data, 4, cudaMemcpyDeviceToDevice, stream));
  };
  fork();
  cudaGraph_t unjoined = nullptr;
  EXPECT_REFUSED(cudaStreamEndCapture(stream, &unjoined), cudaErrorStreamCaptureUnjoined, "forked");
  fork();
  EXPECT_OK(cudaStreamWaitEvent(stream, Record(side)));
  cudaGraphExec_t graph = EndCapture();
  std::set<Floats> seen;
  for (int launch = 0; launch < 2; ++launch) {
    EXPECT_OK(cudaGraphLaunch(graph, stream));
    seen.insert(Download(data, 2));
  }
  EXPECT_EQ(seen, (std::set<Floats>{{1, 0}, {1, 1}}));
}

TEST_F(CaptureTest, ReplayNoticesABlockThatWasReplaced) {
  float* data = nullptr;
  EXPECT_OK(cudaMalloc(&data, 4));
  BeginCapture();
  EXPECT_OK(Add(stream, data, 1, 1));
  cudaGraphExec_t graph = EndCapture();
  EXPECT_OK(cudaFree(data));
  ASSERT_EQ(Fresh(1), data);
  EXPECT_EXIT(std::_Exit((cudaGraphLaunch(graph, stream),
                          cudaStreamSynchronize(stream) == cudaErrorIllegalAddress ? 0 : 1)),
              testing::ExitedWithCode(0), "was freed after the capture");
}

}  // namespace
}  // namespace singa::simulator
