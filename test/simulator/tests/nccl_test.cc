#include <nccl.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>

#include "simulator/tests/fixture.h"

namespace singa::simulator {
namespace {

ncclResult_t Await(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  for (int poll = 0; poll < 5 && state == ncclInProgress; ++poll) {
    EXPECT_OK(ncclCommGetAsyncError(comm, &state));
  }
  return state;
}

ncclResult_t Join(ncclComm_t& comm, const ncclUniqueId& id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return ncclCommInitRankConfig(&comm, 2, id, rank, &config);
}

/// Two connected ranks that one thread drives.
class NcclTest : public SimulatorTest {
 protected:
  struct Member {
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    float* values = nullptr;
  };

  NcclTest() {
    ncclUniqueId id{};
    EXPECT_OK(ncclGetUniqueId(&id));
    for (int rank = 0; rank < 2; ++rank) {
      Member& member = On(rank);
      member.stream = stream = NewStream();
      member.values = Upload<float>({1.0F + rank, 10});
      EXPECT_EQ(Join(member.comm, id, rank), ncclInProgress);
    }
    for (int rank = 0; rank < 2; ++rank) EXPECT_OK(Await(On(rank).comm));
    EXPECT_EQ(Ask(0, 0), ncclInProgress);
    EXPECT_EQ(Await(On(0).comm), ncclInProgress);
    Sum(1, 0);
    EXPECT_OK(Await(On(0).comm));
    for (int rank = 0; rank < 2; ++rank) Read(rank);
  }

  ~NcclTest() override {
    for (const Member& member : members_) {
      if (member.comm != nullptr) {
        EXPECT_OK(ncclCommAbort(member.comm));
      }
    }
    EXPECT_EQ(SingaSimulatorCounters().live_communicators, 0);
  }

  /// Makes that rank's device and stream current.
  Member& On(int rank) {
    EXPECT_OK(cudaSetDevice(rank));
    stream = members_[rank].stream;
    return members_[rank];
  }

  ncclResult_t Ask(int rank, size_t count = 2, ncclDataType_t type = ncclFloat32) {
    const Member& own = On(rank);
    return ncclAllReduce(own.values, own.values, count, type, ncclSum, own.comm, own.stream);
  }

  void Sum(int rank, size_t count = 2, ncclDataType_t type = ncclFloat32) {
    EXPECT_EQ(Ask(rank, count, type), ncclInProgress);
    EXPECT_OK(Await(On(rank).comm));
  }

  Floats Read(int rank) { return Download(On(rank).values, 2); }

  /// For a misuse that shows only when the sums run.
  ncclResult_t Outcome() {
    EXPECT_TRUE(std::isnan(Read(0)[0]));
    return Await(On(1).comm);
  }

  cudaGraphExec_t RecordSum(int rank) {
    On(rank);
    BeginCapture();
    Sum(rank);
    return EndCapture();
  }

 private:
  std::array<Member, 2> members_;
};

TEST_F(NcclTest, SumsOnlyWhenSomebodyWaits) {
  const int64_t before = SingaSimulatorCounters().all_reduces;
  Sum(0);
  Sum(1);
  EXPECT_EQ(SingaSimulatorCounters().all_reduces, before);
  EXPECT_EQ(Read(0), (Floats{3, 20}));
  EXPECT_EQ(Read(1), (Floats{3, 20}));
  EXPECT_EQ(SingaSimulatorCounters().all_reduces, before + 2);
}

TEST_F(NcclTest, ASumIsNotInItsStreamWhileItIsInProgress) {
  Sum(1);
  EXPECT_EQ(Ask(0), ncclInProgress);
  EXPECT_EQ(Read(0), (Floats{1, 10}));
  EXPECT_REFUSED(Ask(0), ncclInvalidUsage, "still in progress");
}

TEST_F(NcclTest, RefusesTheWrongDeviceAndTheWrongMemory) {
  float* const foreign = On(1).values;
  const Member& own = On(0);
  const auto sum = [&](float* values) {
    return ncclAllReduce(values, values, 1, ncclFloat32, ncclSum, own.comm, own.stream);
  };
  float host = 0;
  EXPECT_REFUSED(sum(&host), ncclUnhandledCudaError, "pageable host memory");
  EXPECT_REFUSED(sum(PinnedCell(0)), ncclUnhandledCudaError, "pinned host memory");
  EXPECT_REFUSED(sum(foreign), ncclUnhandledCudaError, "is on device 1");
  On(1);
  EXPECT_REFUSED(sum(own.values), ncclUnhandledCudaError, "belongs to device 0");
}

TEST_F(NcclTest, RefusesTwoRanksOnOneDevice) {
  ncclUniqueId id{};
  EXPECT_OK(ncclGetUniqueId(&id));
  std::array<ncclComm_t, 2> comms{};
  EXPECT_EQ(Join(comms[0], id, 0), ncclInProgress);
  EXPECT_REFUSED(Join(comms[1], id, 1), ncclInProgress, "two ranks are on device");
  for (ncclComm_t comm : comms) {
    EXPECT_EQ(Await(comm), ncclInvalidUsage);
    EXPECT_OK(ncclCommAbort(comm));
  }
}

TEST_F(NcclTest, RefusesUnequalCounts) {
  Sum(0, 2);
  Sum(1, 1);
  EXPECT_REFUSED(Outcome(), ncclInvalidUsage, "but rank 1 has 1 elements");
}

TEST_F(NcclTest, RefusesUnequalTypes) {
  Sum(0, 1);
  Sum(1, 1, ncclFloat64);
  EXPECT_REFUSED(Outcome(), ncclInvalidUsage, "but rank 1 has 1 elements of 8 bytes");
}

TEST_F(NcclTest, RefusesAReplayThatMeetsALiveCall) {
  Sum(0);
  cudaGraphExec_t graph = RecordSum(1);
  EXPECT_OK(cudaGraphLaunch(graph, stream));
  EXPECT_REFUSED(Outcome(), ncclInvalidUsage, "in captured call 0");
  EXPECT_OK(cudaGraphExecDestroy(graph));
}

TEST_F(NcclTest, RefusesSumsThatCouldOvertakeEachOther) {
  const Member& own = On(0);
  EXPECT_EQ(ncclAllReduce(own.values, own.values, 2, ncclFloat32, ncclSum, own.comm, NewStream()),
            ncclInProgress);
  EXPECT_OK(Await(own.comm));
  Sum(0);
  EXPECT_REFUSED(Outcome(), ncclInvalidUsage, "wait for its rank's previous one");
}

TEST_F(NcclTest, AMissingPeerBlocksUntilTheAbort) {
  Sum(0);
  std::atomic<bool> aborting = false;
  std::thread watchdog([&, comm = std::exchange(On(0).comm, nullptr)] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    aborting = true;
    EXPECT_OK(ncclCommAbort(comm));
  });
  EXPECT_TRUE(std::isnan(Read(0)[0]));
  EXPECT_TRUE(aborting);
  watchdog.join();
}

TEST_F(NcclTest, TheLastAbortWaitsForEveryGraph) {
  cudaGraphExec_t graph = RecordSum(0);
  EXPECT_OK(ncclCommAbort(std::exchange(On(0).comm, nullptr)));
  std::atomic<bool> destroying = false;
  std::thread owner([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    destroying = true;
    EXPECT_OK(cudaGraphExecDestroy(graph));
  });
  EXPECT_OK(ncclCommAbort(std::exchange(On(1).comm, nullptr)));
  EXPECT_TRUE(destroying);
  owner.join();
}

}  // namespace
}  // namespace singa::simulator
