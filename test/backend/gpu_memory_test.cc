#include <numeric>
#include <thread>

#include "backend/gpu_test.h"
#include "singa/core/worker_thread.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using GpuMemoryTest = GpuTest;
using SimulatedMemoryTest = GpuTest;
SINGA_ON_EVERY_GPU(GpuMemoryTest);
SINGA_ON_THE_SIMULATOR(SimulatedMemoryTest);

/// A user's pool of GPU memory, which it borrows from another device on that GPU.
class BorrowingPool final : public DeviceMemPool {
 public:
  explicit BorrowingPool(std::shared_ptr<Device> lender) : lender_(std::move(lender)) {}
  void Malloc(void** ptr, size_t size) override {
    lender_->pool().Malloc(ptr, size);
    ++blocks;
  }
  void Free(void* ptr) override {
    lender_->pool().Free(ptr);
    --blocks;
  }

  int blocks = 0;

 private:
  std::shared_ptr<Device> lender_;
};

TEST_P(GpuMemoryTest, UploadsKeepTheirPlaceInTheQueueAndLetGoOfTheHostAtOnce) {
  for (const char* schedule : {"late", "eager"}) {
    const ScopedVariable variable("SINGA_SIMULATOR_SCHEDULE", schedule);
    const auto gpu = Open({});
    // Around the most that a kernel's argument carries, and sizes that make the slots grow.
    for (const int64_t size : {1, 256, 257, 5000, 300, 70000}) {
      const Tensor x = Tensor::Empty({size}, gpu);
      const Tensor total = Full({size}, 0, gpu);
      std::vector<float> host(size);
      for (int round = 0; round < 11; ++round) {
        std::iota(host.begin(), host.end(), 100 * round);
        x.Assign(host);
        Store(x, {total, Write::kAdd});
      }
      for (int64_t i = 0; i < size; ++i) host[i] = static_cast<float>(5500 + 11 * i);
      EXPECT_EQ(total.ToVector(), host) << size << " values, " << schedule;
    }
  }
}

TEST_P(GpuMemoryTest, AnUploadLargerThanASlotArrivesWhole) {
  std::vector<float> host((36 << 20) / sizeof(float) + 1);
  std::iota(host.begin(), host.end(), 0);
  EXPECT_TRUE(Tensor::FromValues({std::ssize(host)}, host, device()).ToVector() == host);
}

TEST_P(GpuMemoryTest, AFreedBlockIsReusedAtOnceAndInOrder) {
  const Tensor x = Full({1000}, 3, device());
  const void* address = nullptr;
  Tensor square;
  {
    const Tensor temporary = Add(x, x);
    address = temporary.address();
    square = Multiply(temporary, temporary);
  }
  const Tensor next = Full({1000}, -1, device());
  EXPECT_EQ(next.address(), address);
  EXPECT_EQ(Read(square), Values(1000, 36));
}

TEST_P(GpuMemoryTest, AUsersPoolGetsABlockBackOnlyWhenItsWorkIsDone) {
  const auto pool = std::make_shared<BorrowingPool>(device());
  {
    const auto gpu = Open({.pool = pool});
    Tensor temporary = Full({1000}, 6, gpu);
    const Tensor square = Multiply(temporary, temporary);
    const void* const address = temporary.address();
    temporary = {};
    dynamic_cast<CachingMemPool&>(gpu->pool()).Trim();
    const Tensor other = Full({1000}, -1, device());  // In another queue.
    ASSERT_EQ(other.address(), address);
    EXPECT_EQ(Read(square), Values(1000, 36));
    EXPECT_EQ(Read(other), Values(1000, -1));
    EXPECT_GT(pool->blocks, 0);
  }
  EXPECT_EQ(pool->blocks, 0);
}

TEST_P(GpuMemoryTest, APoolOfHostMemoryIsRefused) {
  const auto pool = std::make_shared<CachingMemPool>();
  EXPECT_TRUE(Refuses([&] { Open({.pool = pool}); }, "must hand out memory of that GPU"));
  EXPECT_EQ(pool->stats().in_use, 0U);
}

TEST_P(GpuMemoryTest, RunningOutSaysHowMuchAndLeavesTheDeviceUsable) {
  EXPECT_TRUE(Refuses<OutOfMemoryError>([&] { Tensor::Empty({int64_t{1} << 39}, device()); },
                                        "2.0 TiB requested, and cuda:0 has "));
  EXPECT_EQ(Read(Full({2}, 1, device())), Values(2, 1));
}

TEST_P(GpuMemoryTest, ThreadsShareADeviceWhileOthersRecord) {
  const auto train = [&] {
    Trainer trainer("updater { clip_norm: 1 }", RandomInput(12, {3, 6, 6}) + kSmallResNet,
                    device());
    trainer.Train(5);
    return ValuesOf(trainer.net());
  };
  const NamedValues alone = train();
  std::vector<NamedValues> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (NamedValues& result : results) threads.emplace_back([&] { result = train(); });
  }
  for (const NamedValues& result : results) EXPECT_EQ(result, alone);
}

TEST_P(SimulatedMemoryTest, OneThreadDrivesTwoGpusAndNothingIsLeftBehind) {
  const int64_t blocks = SimulatorCounters().live_blocks;
  {
    const std::string layers = RandomInput(12, {3, 6, 6}) + kSmallResNet;
    Trainer first("", layers, Device::Open({.name = "simulated:0"}));
    Trainer second("", layers, Device::Open({.name = "simulated:1"}));
    for (int step = 0; step < 4; ++step) EXPECT_EQ(first.Step(), second.Step());
    EXPECT_EQ(second.net().options().device->name(), "cuda:1");
    EXPECT_GT(SimulatorCounters().live_blocks, blocks);
  }
  EXPECT_EQ(SimulatorCounters().live_blocks, blocks);
}

TEST_P(SimulatedMemoryTest, AnUploadIsNotStagedInBlocksThatQueuedWorkStillUses) {
  const ScopedVariable schedule("SINGA_SIMULATOR_SCHEDULE", "eager");
  const Tensor target = Tensor::Empty({1024}, device());
  const Tensor square = Tensor::Empty({1024}, device());
  {
    const Tensor temporary = Full({1024}, 6, device());  // As large as a slot will be.
    Store(Multiply(temporary, temporary), {square});
  }
  Assign(target, Values(1024, -1));
  EXPECT_EQ(Read(target), Values(1024, -1));
  EXPECT_EQ(Read(square), Values(1024, 36));
}

TEST_P(SimulatedMemoryTest, AWorkerThreadStaysBoundToItsGpuWhileItUsesAnother) {
  int before = -1;
  int after = -1;
  WorkerThread thread(Device::Open({.name = "simulated:1"}), [&](const WorkerThread&) {
    before = SimulatorCounters().current_device;
    Read(Full({1}, 0, device()));
    after = SimulatorCounters().current_device;
  });
  thread.Start();
  thread.Join();
  EXPECT_EQ(before, 1);
  EXPECT_EQ(after, 1);
}

}  // namespace
}  // namespace singa::test
