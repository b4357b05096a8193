#include <atomic>
#include <cstring>
#include <set>
#include <thread>

#include "backend/worker_group.h"
#include "ops/kernels/elementwise.h"
#include "ops/runtime/queue.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;
using Work = std::function<void()>;
using Recorded = std::unique_ptr<ops::RecordedWork>;

class GpuReducerTest : public WorkerGroupTest {
 protected:
  Tensor Filled(int worker, float value) {
    const Tensor tensor = Tensor::Empty({3}, group().device(worker));
    ops::Fill(tensor, value);
    return tensor;
  }

  Recorded Record(int worker, const Work& work) {
    return ops::RecordedWork::Make(*group().device(worker), work);
  }

  /// Joins, and makes the first sum of each kind, for which the workers wait for each other on the
  /// host.
  void Connect(double seconds = 60) {
    group().Join(seconds);
    group().Each([&](int worker) {
      const Tensor x = Filled(worker, 1);
      group().reducer(worker).Sum(x);
      group().reducer(worker).StartSum(x);
      group().reducer(worker).FinishSums();
      EXPECT_EQ(x.ToVector(), All(group().size() * group().size()));
    });
  }

  static Floats All(int value) { return Floats(3, static_cast<float>(value)); }
  /// The sum of worker + 1.
  int triangle() { return group().size() * (group().size() + 1) / 2; }
};

class SimulatedReducerTest : public GpuReducerTest {};

TEST_P(GpuReducerTest, EachGpuHasOneIdentityOfItsOwn) {
  std::set<std::string> identities;
  for (int worker = 0; worker < group().size(); ++worker) {
    identities.insert(group().interconnect(worker).Identify());
  }
  EXPECT_EQ(std::ssize(identities), group().size());
  EXPECT_TRUE(identities.contains(WorkerGroup({GetParam()[1]}).interconnect(0).Identify()));
}

TEST_P(GpuReducerTest, SumsEachTypeLiveAndReplayed) {
  constexpr int64_t kSize = 301;
  group().Join();
  group().Each([&](int worker) {
    const auto& device = group().device(worker);
    const Tensor single = Tensor::Empty({kSize}, device);
    const Tensor half = Tensor::Empty({kSize}, device, DType::kBFloat16);
    const Tensor wide = Tensor::Empty({kSize}, device, DType::kFloat64);
    const Work work = [&] {
      for (const Tensor& tensor : {single, half, wide}) group().reducer(worker).Sum(tensor);
    };
    Recorded recorded;
    for (int round = 0; round < 4; ++round) {
      // Whole numbers whose sums are exact in each type, and for doubles too long for a float.
      const auto terms = [&](int factor, double scale) {
        Values values(kSize);
        for (int i = 0; i < kSize; ++i) values[i] = factor * (i % 23 - round) * scale;
        return values;
      };
      Assign(single, terms(worker + 1, 1025));
      Assign(half, terms(worker + 1, 1));
      Values doubles = terms(worker + 1, 0x1p40 + 1);
      wide.Upload(std::as_bytes(std::span(doubles)));
      if (round == 1) recorded = Record(worker, work);
      round == 1 || round == 2 ? recorded->Replay() : work();
      EXPECT_EQ(Read(single), terms(triangle(), 1025));
      EXPECT_EQ(Read(half), terms(triangle(), 1));
      wide.Download(std::as_writable_bytes(std::span(doubles)));
      EXPECT_EQ(doubles, terms(triangle(), 0x1p40 + 1));
    }
  });
}

TEST_P(GpuReducerTest, StartedSumsComeAfterEarlierWorkAndBeforeWhatFollowsTheFinish) {
  Connect();
  for (const char* schedule : {"late", "eager", "mixed"}) {
    const ScopedVariable chosen("SINGA_SIMULATOR_SCHEDULE", schedule);
    group().Each([&](int worker) {
      ops::DeviceReducer& reducer = group().reducer(worker);
      const Tensor seed = Filled(worker, 0);
      const Tensor first = Filled(worker, 0);
      const Tensor second = Filled(worker, 0);
      const Tensor between = Filled(worker, 0);
      const Tensor total = Filled(worker, 0);
      const Work step = [&] {
        ops::Copy(seed, {first});
        reducer.StartSum(first);
        ops::Copy(seed, {between});
        reducer.Sum(between);
        ops::Copy(between, {second});
        reducer.StartSum(second);
        reducer.FinishSums();
        ops::Copy(second, {total});
        ops::Copy(first, {total, Write::kAdd});
      };
      Recorded recorded;
      for (int round = 1; round <= 5; ++round) {
        ops::Fill(seed, static_cast<float>(round * (worker + 1)));
        if (round == 3) recorded = Record(worker, step);
        recorded ? recorded->Replay() : step();
        EXPECT_EQ(total.ToVector(), All(round * triangle() * (1 + group().size()))) << schedule;
      }
    });
  }
}

TEST_P(GpuReducerTest, AReplayAndARecordingsEndFinishTheStartedSums) {
  const ScopedVariable late("SINGA_SIMULATOR_SCHEDULE", "late");
  Connect();
  group().Each([&](int worker) {
    const Tensor x = Filled(worker, 1);
    const Work start = [&] { group().reducer(worker).StartSum(x); };
    start();
    Record(worker, start)->Replay();
    EXPECT_EQ(x.ToVector(), All(group().size() * group().size()));
  });
}

TEST_P(GpuReducerTest, ARecordingThatFailsHalfWayLeavesTheReducerUsable) {
  Connect();
  group().Each([&](int worker) {
    ops::DeviceReducer& reducer = group().reducer(worker);
    const Tensor x = Filled(worker, 1);
    const Work work = [&] {
      reducer.StartSum(x);
      reducer.FinishSums();
    };
    const Work failing = [&] {
      reducer.StartSum(x);
      group().device(worker)->Synchronize();
    };
    EXPECT_TRUE(Refuses<Error>([&] { Record(worker, failing); }, "a wait cannot be recorded"));
    EXPECT_EQ(x.ToVector(), All(1));
    work();
    Record(worker, work)->Replay();
    EXPECT_EQ(x.ToVector(), All(group().size() * group().size()));
  });
}

TEST_P(GpuReducerTest, RefusesWhatItCannotSumAndGoesOn) {
  group().Join();
  const auto sum = [&](const Tensor& tensor) {
    return [&, tensor] { group().reducer(0).Sum(tensor); };
  };
  const auto& device = group().device(0);
  EXPECT_TRUE(Refuses(sum(Filled(1, 0)), "must be on that device"));
  EXPECT_TRUE(Refuses(sum(Tensor::Empty({2, 3}, device).Transpose()), "must be row-major"));
  EXPECT_TRUE(Refuses(sum(Tensor::Empty({2}, device, DType::kInt64)), "only tensors of float32"));
  EXPECT_TRUE(Refuses([&] { group().interconnect(0).Join("two halves", 0, 2, 1, {}); },
                      "128 bytes, not 5"));
  group().Each([&](int worker) {
    const Tensor x = Filled(worker, 1);
    group().reducer(worker).Sum(x);
    EXPECT_EQ(x.ToVector(), All(group().size()));
  });
}

TEST_P(GpuReducerTest, JoinGivesUpAtItsDeadline) {
  ops::Interconnect& interconnect = group().interconnect(1);
  const auto stop = [] { throw Error("stopped"); };
  EXPECT_TRUE(Refuses<Error>([&] { interconnect.Join(interconnect.NewGroup(), 1, 2, 600, stop); },
                             "stopped"));
  EXPECT_TRUE(
      Refuses<PeerError>([&] { interconnect.Join(interconnect.NewGroup(), 1, 2, 0.05, {}); },
                         "worker 1 of 2, on cuda:1, waited 0.05 s"));
  Connect();
}

/// Aborts from another thread, once `wait` has had time to block.
void ExpectAbortToEnd(ops::DeviceReducer& reducer, const Work& wait) {
  std::atomic<bool> aborting = false;
  const std::jthread watchdog([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_NO_THROW(reducer.Check());
    aborting = true;
    reducer.Abort();
    reducer.Abort();
  });
  wait();
  EXPECT_TRUE(aborting);
}

TEST_P(GpuReducerTest, AbortEndsEveryKindOfWaitForASilentPeer) {
  const auto readback = ops::Readback::Make(*group().device(0), 3 * sizeof(float));
  const Tensor x = Filled(0, 1);
  const std::vector<Work> waits = {[&] { x.ToVector(); }, [&] { group().device(0)->Synchronize(); },
                                   [&] {
                                     readback->Start(x);
                                     readback->Wait();
                                   }};
  for (const Work& wait : waits) {
    Connect();
    ops::DeviceReducer& reducer = group().reducer(0);
    reducer.StartSum(x);
    reducer.FinishSums();
    ExpectAbortToEnd(reducer, wait);
    EXPECT_TRUE(Refuses<PeerError>([&] { reducer.Check(); }, "given up"));
    EXPECT_TRUE(Refuses<PeerError>([&] { reducer.Sum(x); }, "given up"));
    EXPECT_TRUE(Refuses<PeerError>([&] { reducer.StartSum(x); }, "given up"));
    EXPECT_EQ(Filled(0, 7).ToVector(), All(7));
    for (int worker = 0; worker < group().size(); ++worker) group().Leave(worker);
  }
}

TEST_P(GpuReducerTest, AbortDoesNotWaitForGraphsAndNorDoesADestructorForAnotherWorkers) {
  Connect();
  std::vector<Tensor> tensors(group().size());
  std::vector<Recorded> graphs(group().size());
  group().Each([&](int worker) {
    tensors[worker] = Filled(worker, 1);
    graphs[worker] = Record(worker, [&] { group().reducer(worker).Sum(tensors[worker]); });
  });
  const auto start = std::chrono::steady_clock::now();
  for (int worker = 1; worker < group().size(); ++worker) group().reducer(worker).Abort();
  graphs[0]->Replay();
  ExpectAbortToEnd(group().reducer(0), [&] { group().device(0)->Synchronize(); });
  for (int worker = 0; worker < group().size(); ++worker) {
    graphs[worker].reset();
    group().Leave(worker);
  }
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(9));
}

TEST_P(SimulatedReducerTest, AbortEndsAFirstSumThatWaitsToConnect) {
  group().Join();
  ops::DeviceReducer& reducer = group().reducer(0);
  ExpectAbortToEnd(reducer, [&] {
    EXPECT_TRUE(Refuses<PeerError>([&] { reducer.Sum(Filled(0, 1)); }, "given up"));
  });
}

TEST_P(SimulatedReducerTest, LaterWorkDoesNotWaitForAStartedSum) {
  Connect();
  const Tensor early = Filled(0, 1);
  const auto readback = ops::Readback::Make(*group().device(0), early.bytes());
  std::promise<void> overtaken;
  group().Each([&](int worker) {
    const Tensor x = Filled(worker, 1);
    if (worker == 1) overtaken.get_future().wait();
    group().reducer(worker).StartSum(x);
    if (worker == 0) {
      ops::Fill(early, 5);
      readback->Start(early);
      Floats values(3);
      std::memcpy(values.data(), readback->Wait().data(), early.bytes());
      EXPECT_EQ(values, All(5));
      overtaken.set_value();
    }
    group().reducer(worker).FinishSums();
    EXPECT_EQ(x.ToVector(), All(2));
  });
}

TEST_P(SimulatedReducerTest, ASumInOrderDoesNotWaitForAStartedOne) {
  Connect();
  const std::vector<Tensor> statistics = {Filled(0, 1), Filled(1, 1)};
  const std::vector<Tensor> gradients = {Filled(0, 3), Filled(1, 3)};
  const auto readback = ops::Readback::Make(*group().device(0), statistics[0].bytes());
  // The second worker's gradient is so late that it comes only after the statistics are known.
  group().reducer(0).StartSum(gradients[0]);
  for (const int worker : {0, 1}) group().reducer(worker).Sum(statistics[worker]);
  readback->Start(statistics[0]);
  Floats values(3);
  std::memcpy(values.data(), readback->Wait().data(), statistics[0].bytes());
  EXPECT_EQ(values, All(2));
  group().reducer(1).StartSum(gradients[1]);
  group().reducer(0).FinishSums();
  EXPECT_EQ(gradients[0].ToVector(), All(6));
}

TEST_P(SimulatedReducerTest, SynchronizeWaitsForStartedSumsAndWarmSumsAllocateNothing) {
  const ScopedVariable late("SINGA_SIMULATOR_SCHEDULE", "late");
  Connect();
  const std::vector<Tensor> tensors = {Filled(0, 1), Filled(1, 1)};
  const simulator::Counters before = SimulatorCounters();
  group().Each([&](int worker) {
    group().reducer(worker).Sum(tensors[worker]);
    group().reducer(worker).StartSum(tensors[worker]);
    group().device(worker)->Synchronize();
  });
  const simulator::Counters after = SimulatorCounters();
  EXPECT_EQ(after.all_reduces, before.all_reduces + 4);
  EXPECT_EQ(after.device_allocations, before.device_allocations);
  EXPECT_EQ(after.pinned_allocations, before.pinned_allocations);
}

TEST_P(SimulatedReducerTest, GivingUpPinnedMemoryDoesNotWaitForAnotherWorkersSum) {
  Connect();
  const std::vector<Tensor> tensors = {Filled(0, 1), Filled(1, 1)};
  group().reducer(0).Sum(tensors[0]);
  group().Each([&](int worker) {
    if (worker == 1) {
      ops::Readback::Make(*group().device(1), 4).reset();
      group().reducer(1).Sum(tensors[1]);
    }
    EXPECT_EQ(tensors[worker].ToVector(), All(2));
  });
  const int64_t held = SimulatorCounters().live_blocks;
  for (const int worker : {0, 1}) group().Leave(worker);
  EXPECT_EQ(SimulatorCounters().live_blocks, held - 1);
}

TEST_P(SimulatedReducerTest, CheckReportsANetworkError) {
  const ScopedVariable failing("SINGA_SIMULATOR_NETWORK_FAILS_AFTER", "1");
  Connect();
  ops::DeviceReducer& reducer = group().reducer(0);
  const std::vector<Tensor> tensors = {Filled(0, 1), Filled(1, 1)};
  for (const int worker : {0, 1}) group().reducer(worker).Sum(tensors[worker]);
  reducer.Check();
  const auto wait = std::async(std::launch::async, [&] { group().device(0)->Synchronize(); });
  const Work monitor = [&] {
    while (wait.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
      reducer.Check();
  };
  EXPECT_TRUE(Refuses<PeerError>(monitor, "NCCL failed while summing: a peer has gone"));
  EXPECT_TRUE(Refuses<PeerError>([&] { group().reducer(1).Sum(tensors[1]); }, "a peer has gone"));
  reducer.Abort();
}

TEST_P(SimulatedReducerTest, TheDestructorLetsASlowPeerFinishTheLastSum) {
  Connect();
  const std::vector<Tensor> tensors = {Filled(0, 1), Filled(1, 1)};
  const std::jthread slow([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    group().reducer(1).StartSum(tensors[1]);
    group().reducer(1).FinishSums();
  });
  group().reducer(0).StartSum(tensors[0]);
  group().Leave(0);
  ASSERT_EQ(tensors[0].ToVector(), All(2));
  EXPECT_EQ(tensors[1].ToVector(), All(2));
}

TEST_P(SimulatedReducerTest, TheDestructorGivesUpOnASilentPeer) {
  Connect(1);
  const Tensor x = Filled(1, 1);
  group().reducer(1).Sum(x);
  group().Leave(1);
  EXPECT_EQ(Filled(1, 7).ToVector(), All(7));
}

TEST_P(SimulatedReducerTest, WithoutNcclOnlySumsAreMissing) {
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "no_nccl");
  const WorkerGroup bare(GetParam());
  EXPECT_TRUE(Refuses([&] { bare.interconnect(0).Identify(); }, "libnccl.so.2 is missing"));
  EXPECT_EQ(Tensor::FromValues({3}, All(7), bare.device(0)).ToVector(), All(7));
}

INSTANTIATE_TEST_SUITE_P(On, GpuReducerTest,
                         testing::Values(Names{"simulated:0", "simulated:1"},
                                         Names{"simulated:0", "simulated:1", "simulated:2"},
                                         Names{"cuda:0", "cuda:1"}),
                         NameOfGroup);
INSTANTIATE_TEST_SUITE_P(On, SimulatedReducerTest,
                         testing::Values(Names{"simulated:0", "simulated:1"}), NameOfGroup);

}  // namespace
}  // namespace singa::test
