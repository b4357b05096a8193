#include <mpi.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "comm/mpi_module.h"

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

class Transfers final : public MpiTransfers {
 public:
  explicit Transfers(MPI_Comm communicator) : communicator_(communicator) {}

  ~Transfers() override {
    if (done_ == requests_.size()) return;
    // Any further call could let MPI touch memory that is about to be freed.
    const std::scoped_lock lock(mutex);
    abandoned = true;
  }

  void Send(std::span<const std::byte> bytes, int process, int tag, int label) override {
    const auto lock = Enter();
    Check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, process, tag,
                    communicator_, Add(label)));
  }

  void Receive(std::span<std::byte> bytes, int process, int tag, int label) override {
    const auto lock = Enter();
    Check(MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, process, tag,
                    communicator_, Add(label)));
    requests_.back().due = static_cast<int>(bytes.size());
  }

  int FirstPending() override {
    const auto lock = Enter();
    for (; done_ < requests_.size(); ++done_) {
      int complete = 0;
      Request& request = requests_[done_];
      MPI_Status status{};
      Check(MPI_Test(&request.handle, &complete, &status));
      if (complete == 0) return request.label;
      int count = request.due;
      if (request.due >= 0) Check(MPI_Get_count(&status, MPI_BYTE, &count));
      if (count == request.due) continue;
      throw std::runtime_error("rank " + std::to_string(status.MPI_SOURCE) +
                               " is out of step: it sent " + std::to_string(count) +
                               " bytes where " + std::to_string(request.due) + " were due");
    }
    return -1;
  }

 private:
  struct Request {
    MPI_Request handle;
    int label;
    int due = -1;  ///< The bytes that it is to receive.
  };

  MPI_Request* Add(int label) {
    requests_.push_back({MPI_REQUEST_NULL, label});
    return &requests_.back().handle;
  }

  MPI_Comm communicator_;
  std::vector<Request> requests_;
  size_t done_ = 0;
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
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator_));
    Check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
    Check(MPI_Comm_rank(communicator_, &rank_));
    Check(MPI_Comm_size(communicator_, &size_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::unique_ptr<MpiTransfers> Begin() override {
    return std::make_unique<Transfers>(communicator_);
  }

  void Part() override {
    const auto lock = Enter();
    --unfinished_jobs;
    Check(MPI_Comm_free(&communicator_));
  }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

std::unique_ptr<MpiWorld> Join() { return std::make_unique<World>(); }

}  // namespace

const MpiModule* SingaMpiModule() {
  static constexpr MpiModule kModule{SINGA_MPI_INTERFACE, Join};
  return &kModule;
}

}  // namespace singa
