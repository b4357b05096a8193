#include <mpi.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "comm/mpi_module.h"
#include "core/bfloat16.h"

namespace singa {
namespace {

std::mutex mutex;  // Guards every call of MPI, and what follows.
bool abandoned = false;
int unfinished_jobs = 0;

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(text.data());
}

/// Takes the right to call MPI.
std::unique_lock<std::mutex> Enter() {
  std::unique_lock lock(mutex);
  if (abandoned) throw std::runtime_error("it was given up after a failure");
  return lock;
}

void FinalizeAtExit() {
  const std::scoped_lock lock(mutex);
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0 && !abandoned && unfinished_jobs == 0) MPI_Finalize();
}

using CallCounts = std::array<int64_t, MpiWorld::kLanes>;

MPI_Comm NewCommunicator() {
  MPI_Comm communicator = MPI_COMM_NULL;
  Check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator));
  Check(MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN));
  return communicator;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature.
void AddBFloat16(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
  const auto* const term = static_cast<const uint16_t*>(terms);
  auto* const sum = static_cast<uint16_t*>(sums);
  for (int i = 0; i < *count; ++i)
    sum[i] = ToBFloat16(FromBFloat16(term[i]) + FromBFloat16(sum[i]));
}

/// What the lanes of one rank have in common. A collective call cannot say whom it waits for, so a
/// rank that has waited too long asks, on a communicator beside them.
struct Heartbeats {
  static constexpr int kQuestion = 0;
  static constexpr int kAnswer = 1;

  MPI_Comm communicator = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  CallCounts started = {};
  std::map<int, CallCounts> heard;
  std::deque<CallCounts> sent;  ///< Nobody waits for these to leave.

  void Send(int to, int tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    Check(MPI_Isend(sent.emplace_back(started).data(), MpiWorld::kLanes, MPI_INT64_T, to, tag,
                    communicator, &request));
    Check(MPI_Request_free(&request));
  }

  void Listen() {
    for (;;) {
      int waiting = 0;
      MPI_Status status{};
      Check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator, &waiting, &status));
      if (waiting == 0) return;
      Check(MPI_Recv(heard[status.MPI_SOURCE].data(), MpiWorld::kLanes, MPI_INT64_T,
                     status.MPI_SOURCE, status.MPI_TAG, communicator, MPI_STATUS_IGNORE));
      if (status.MPI_TAG == kQuestion) Send(status.MPI_SOURCE, kAnswer);
    }
  }
};

class Lane final : public MpiLane {
 public:
  Lane(Heartbeats& heartbeats, int number) : heartbeats_(heartbeats), number_(number) {
    Check(MPI_Op_create(AddBFloat16, 1, &add_bfloat16_));
  }

  void Free() {
    Check(MPI_Op_free(&add_bfloat16_));
    Check(MPI_Comm_free(&communicator_));
  }

  void StartSum(const void* terms, void* sums, int count, Element element) override {
    const auto lock = Start();
    const bool narrow = element == Element::kBFloat16;
    MPI_Datatype wide = element == Element::kFloat ? MPI_FLOAT : MPI_DOUBLE;
    Check(MPI_Iallreduce(terms, sums, count, narrow ? MPI_UINT16_T : wide,
                         narrow ? add_bfloat16_ : MPI_SUM, communicator_, &request_));
  }

  void StartAllToAll(const Parts& sent, std::byte* received) override {
    const auto lock = Start();
    Check(MPI_Ialltoall(sent.first, 1, TypeOf(sent), received, sent.bytes, MPI_BYTE, communicator_,
                        &request_));
  }

  void StartAllGather(const Parts& in_place) override {
    const auto lock = Start();
    Check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, in_place.first, 1, TypeOf(in_place),
                         communicator_, &request_));
  }

  void StartGather(const void* own, void* all, std::span<const int> sizes,
                   std::span<const int> offsets, int root) override {
    const auto lock = Start();
    const int size = sizes[heartbeats_.rank];
    Check(root < 0 ? MPI_Iallgatherv(own, size, MPI_BYTE, all, sizes.data(), offsets.data(),
                                     MPI_BYTE, communicator_, &request_)
                   : MPI_Igatherv(own, size, MPI_BYTE, all, sizes.data(), offsets.data(), MPI_BYTE,
                                  root, communicator_, &request_));
  }

  bool Poll() override {
    const auto lock = Enter();
    int done = 0;
    Check(MPI_Test(&request_, &done, MPI_STATUS_IGNORE));
    if (done != 0 && part_ != MPI_DATATYPE_NULL) Check(MPI_Type_free(&part_));
    return done != 0;
  }

  void AskForHeartbeats() override {
    const auto lock = Enter();
    for (int rank = 0; rank < heartbeats_.size; ++rank)
      heartbeats_.Send(rank, Heartbeats::kQuestion);
  }

  void Listen() override {
    const auto lock = Enter();
    heartbeats_.Listen();
  }

  std::vector<int> LateRanks() const override {
    const std::scoped_lock lock(mutex);
    std::vector<int> silent;
    std::vector<int> behind;
    for (int rank = 0; rank < heartbeats_.size; ++rank) {
      if (rank == heartbeats_.rank) continue;
      const auto heard = heartbeats_.heard.find(rank);
      if (heard == heartbeats_.heard.end()) {
        silent.push_back(rank);
      } else if (heard->second[number_] < heartbeats_.started[number_]) {
        behind.push_back(rank);
      }
    }
    return silent.empty() ? behind : silent;
  }

  void Abandon() noexcept override {
    const std::scoped_lock lock(mutex);
    abandoned = true;
  }

 private:
  std::unique_lock<std::mutex> Start() {
    auto lock = Enter();
    ++heartbeats_.started[number_];
    return lock;
  }

  /// Returns a type of one part, which lasts as long as the call.
  MPI_Datatype TypeOf(const Parts& parts) {
    MPI_Datatype bytes = MPI_DATATYPE_NULL;
    Check(MPI_Type_contiguous(parts.bytes, MPI_BYTE, &bytes));
    Check(MPI_Type_create_resized(bytes, 0, static_cast<MPI_Aint>(parts.stride), &part_));
    Check(MPI_Type_commit(&part_));
    Check(MPI_Type_free(&bytes));
    return part_;
  }

  Heartbeats& heartbeats_;
  const int number_;
  MPI_Comm communicator_ = NewCommunicator();
  MPI_Op add_bfloat16_ = MPI_OP_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  MPI_Datatype part_ = MPI_DATATYPE_NULL;
};

class World final : public MpiWorld {
 public:
  World() {
    const auto lock = Enter();
    int initialized = 0;
    int level = MPI_THREAD_SINGLE;
    Check(MPI_Initialized(&initialized));
    if (initialized == 0) {
      Check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
      std::atexit(FinalizeAtExit);
    }
    Check(MPI_Query_thread(&level));
    if (level < MPI_THREAD_SERIALIZED) {
      throw std::runtime_error("singa needs it initialised with MPI_THREAD_SERIALIZED or more");
    }
    ++unfinished_jobs;
    heartbeats_.communicator = NewCommunicator();
    Check(MPI_Comm_rank(heartbeats_.communicator, &heartbeats_.rank));
    Check(MPI_Comm_size(heartbeats_.communicator, &heartbeats_.size));
    for (int number = 0; number < kLanes; ++number) lanes_.emplace_back(heartbeats_, number);
  }

  int rank() const override { return heartbeats_.rank; }
  int size() const override { return heartbeats_.size; }
  MpiLane& lane(int number) override { return lanes_.at(number); }

  void Part() override {
    const auto lock = Enter();
    --unfinished_jobs;
    for (Lane& lane : lanes_) lane.Free();
    Check(MPI_Comm_free(&heartbeats_.communicator));
  }

 private:
  Heartbeats heartbeats_;
  std::deque<Lane> lanes_;
};

#ifdef OPEN_MPI
constexpr bool kOpenMpi = true;
#else
constexpr bool kOpenMpi = false;
#endif

std::unique_ptr<MpiWorld> Join() { return std::make_unique<World>(); }

}  // namespace

const MpiModule* SingaMpiModule() {
  static constexpr MpiModule kModule{SINGA_MPI_INTERFACE, kOpenMpi, Join};
  return &kModule;
}

}  // namespace singa
