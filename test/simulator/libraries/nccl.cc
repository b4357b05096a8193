// NCCL's non-blocking communicators, between the threads of one process. Ranks in another process
// never arrive.
//
// Each call stays in progress for at least one poll, and an all-reduce enters its stream only when
// a poll reports success. A group's first all-reduce stays in progress until every rank has asked
// for it, as the real one connects them then.

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/libraries/nccl_group.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

struct Communicator {
  std::shared_ptr<Group> group;
  int index;
  /// The call that is in progress. It returns whether it has now finished.
  std::function<bool()> pending = {};
  bool polled = false;
  bool finalized = false;
  int64_t live_calls = 0, captured_calls = 0;
  std::weak_ptr<Capture> capture = {};  ///< Of those captured calls.

  Rank& rank() const { return group->ranks[index]; }
};

using Communicators = Handles<ncclComm_t, Communicator, ncclInvalidArgument>;
using Groups = std::map<std::string, std::weak_ptr<Group>>;

Communicator& Find(ncclComm_t handle) {
  return Global<Communicators>().Get(handle, "communicator");
}

Communicator& FindIdle(ncclComm_t handle) {
  Communicator& comm = Find(handle);
  if (comm.group->error != ncclSuccess) Fail(comm.group->error);
  Require(!comm.pending, ncclInvalidUsage, "the communicator's last call is still in progress");
  return comm;
}

template <typename Body>
ncclResult_t ServeNccl(const char* call, const Body& body) {
  return ServeLibrary(call, ncclUnhandledCudaError, body);
}

/// For a call that leaves its work pending.
template <typename Body>
ncclResult_t Begin(const char* call, const Body& body) {
  const ncclResult_t status = ServeNccl(call, body);
  return status == ncclSuccess ? ncclInProgress : status;
}

std::shared_ptr<Group> FindGroup(const ncclUniqueId& id, int size) {
  std::weak_ptr<Group>& known = Global<Groups>()[{id.internal, sizeof id.internal}];
  std::shared_ptr<Group> group = known.lock();
  if (!group) known = group = std::make_shared<Group>(Group{std::vector<Rank>(size)});
  Require(std::ssize(group->ranks) == size, ncclInvalidArgument,
          "another rank has given the group {} ranks, not {}", group->ranks.size(), size);
  return group;
}

/// Numbers a call that goes to a stream at `point`.
int64_t NextIndex(Communicator& comm, const CapturePoint& point) {
  if (!point.active()) return comm.live_calls++;
  if (comm.capture.lock() != point.capture) comm.captured_calls = 0;
  comm.capture = point.capture;
  return comm.captured_calls++;
}

/// Submit, whatever the device of the thread that polls.
void SubmitFrom(int device, cudaStream_t stream, Work work) {
  const int own = std::exchange(ThisThread().device, device);
  const auto restore = [own](HostThread* thread) { thread->device = own; };
  const std::unique_ptr<HostThread, decltype(restore)> scope(&ThisThread(), restore);
  Submit(stream, std::move(work));
}

/// As in NCCL, the last rank of a process to close waits for the work and the graphs of them all.
void Close(ncclComm_t handle) {
  const std::shared_ptr<Group> group = Find(handle).group;
  Find(handle).rank().closed = true;
  Global<Communicators>().Remove(handle, "communicator");
  Wake();
  if (std::ranges::all_of(group->ranks, [](auto& rank) { return rank.closed || !rank.device; })) {
    WaitUntil([&] { return std::ranges::none_of(group->ranks, &Rank::calls); });
  }
  --Count().live_communicators;
}

ncclResult_t Enqueue(const char* call, CollectiveKind kind, const void* input, void* output,
                     size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t handle,
                     cudaStream_t stream) {
  return Begin(call, [&] {
    Communicator& comm = FindIdle(handle);
    Require(!comm.finalized, ncclInvalidUsage, "the communicator is finalized");
    const int device = comm.rank().device.value_or(-1);
    RequireCurrent(device, "communicator");
    const CapturePoint& point = UsableStream(stream).point;
    Signature signature{count, type, point.active(), 0, kind, comm.group->ranks.size()};
    Require(op == ncclSum && signature.element_bytes() != 0, ncclInvalidArgument,
            "only sums of float32, float64 and bfloat16 are modelled");
    Work work{.name = "an all-reduce",
              .uses = {{"the input", input, signature.input_bytes()},
                       {"the output", output, signature.output_bytes()}}};
    for (const Use& use : work.uses) {
      CheckUse(use, device);
      Require(IsAligned(use.begin, signature.element_bytes()), ncclInvalidArgument,
              "{} is misaligned", use.what);
    }
    // In place, the smaller is the rank's own part of the larger.
    const auto distance =
        static_cast<const std::byte*>(output) - static_cast<const std::byte*>(input);
    const auto own = static_cast<ptrdiff_t>(
        kind == CollectiveKind::kAllReduce ? 0 : comm.index * signature.bytes());
    Require(distance == (kind == CollectiveKind::kAllGather ? -own : own) ||
                !Overlap(work.uses[0], work.uses[1]),
            ncclInvalidArgument, "the input and the output overlap in part");
    signature.index = NextIndex(comm, point);
    const auto sum = std::make_shared<AllReduce>(comm.group, comm.index, signature, input, output);
    work.resume = [sum] { return sum->Resume(); };
    comm.rank().connected = true;
    comm.pending = [group = comm.group, device, stream, work] {
      if (!std::ranges::all_of(group->ranks, &Rank::connected)) return false;
      SubmitFrom(device, stream, work);
      return true;
    };
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return ServeNccl(__func__, [&] {
    *id = {};
    // The zero in front catches code that takes it for text.
    fmt::format("{} {}", getpid(), NewHandleValue()).copy(id->internal + 1, sizeof *id - 1);
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size, ncclUniqueId id, int index,
                                    ncclConfig_t* config) {
  return Begin(__func__, [&] {
    *handle = nullptr;
    const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    Require(config != nullptr && config->magic == fresh.magic && config->blocking == 0,
            ncclInvalidArgument, "only a configuration with blocking = 0 is modelled");
    Require(index >= 0 && index < size, ncclInvalidArgument, "there is no rank {} among {}", index,
            size);
    const int device = DeviceToAllocateOn();
    const std::shared_ptr<Group> group = FindGroup(id, size);
    Require(!group->ranks[index].device, ncclInvalidArgument, "rank {} has joined already", index);
    if (std::ranges::any_of(group->ranks, [&](auto& rank) { return rank.device == device; })) {
      group->Refuse("ncclCommInitRankConfig", fmt::format("two ranks are on device {}", device));
    }
    group->ranks[index].device = device;
    const auto all_joined = [group] {
      return std::ranges::all_of(group->ranks, [](auto& rank) { return rank.device.has_value(); });
    };
    *handle = Global<Communicators>().Add({group, index, all_joined});
    ++Count().live_communicators;
  });
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  return Enqueue(__func__, CollectiveKind::kAllReduce, input, output, count, type, op, handle,
                 stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  return Enqueue(__func__, CollectiveKind::kReduceScatter, input, output, count, type, op, handle,
                 stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  return Enqueue(__func__, CollectiveKind::kAllGather, input, output, count, type, ncclSum, handle,
                 stream);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return ServeNccl(__func__, [&] {
    Communicator& comm = Find(handle);
    const ncclResult_t& error = comm.group->error;
    if (error == ncclSuccess && comm.pending && std::exchange(comm.polled, true) &&
        comm.pending()) {
      comm.pending = nullptr;
      comm.polled = false;
    }
    *state = error == ncclSuccess && comm.pending ? ncclInProgress : error;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return Begin(__func__, [&] {
    Communicator& comm = FindIdle(handle);
    Require(!std::exchange(comm.finalized, true), ncclInvalidArgument, "it is finalized already");
    comm.pending = [&rank = comm.rank()] {
      const auto idle = [&] { return rank.calls == 0; };
      RunCollectives(idle);
      return idle();
    };
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return ServeNccl(__func__, [&] {
    const Communicator& comm = Find(handle);
    Require(comm.finalized && !comm.pending, ncclInvalidUsage,
            "the communicator is not finalized, so this could wait for ever");
    Close(handle);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return ServeNccl(__func__, [&] {
    Find(handle).rank().aborted = true;
    Close(handle);
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "a peer has gone, or the network has failed";
  return result == ncclUnhandledCudaError ? "a call of CUDA failed" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ThisThread().last_reason.data(); }

}  // extern "C"
}  // namespace singa::simulator
