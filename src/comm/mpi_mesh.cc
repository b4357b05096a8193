#include "comm/mpi_mesh.h"

#include <dlfcn.h>

#include <algorithm>
#include <thread>

#include "core/check.h"
#include "core/system/module_path.h"

namespace singa::comm {
namespace {

constexpr int kLanes = 4;

/// Point-to-point messages, unlike MPI's collectives, can have a deadline that names who is late,
/// and leave the order of a sum to us.
class MpiMesh final : public Mesh {
 public:
  MpiMesh(const FailureMonitor& monitor, Roster roster, MpiWorld& world, std::vector<MpiRank> hosts,
          int lane)
      : Mesh(monitor, std::move(roster)),
        world_(world),
        hosts_(std::move(hosts)),
        threads_(std::ranges::max(hosts_, {}, &MpiRank::thread).thread + 1),
        lane_(lane),
        buffers_(hosts_.size()) {}

  void Exchange(std::span<Parcel> parcels, Deadline& deadline) override {
    std::unique_ptr<MpiTransfers> transfers = world_.Begin();
    try {
      Post(parcels, *transfers);
      Await(*transfers, deadline);
    } catch (const Error&) {
      // This comes first, or another thread would only find that MPI was given up.
      abandoned_ = std::move(transfers);
      throw;
    } catch (const std::runtime_error& error) {
      Fail<PeerError>("MPI has failed: {}", error.what());
    }
  }

 private:
  int Tag(int from, int to) const {
    return (hosts_[from].thread * threads_ + hosts_[to].thread) * kLanes + lane_;
  }

  void Post(std::span<Parcel> parcels, MpiTransfers& transfers) {
    const int rank = roster().rank;
    for (int i = 0; i < roster().size(); ++i) {
      if (i == rank) continue;
      if (buffers_[i].size() < parcels[i].expected) buffers_[i].resize(parcels[i].expected);
      const std::span<std::byte> room = std::span(buffers_[i]).first(parcels[i].expected);
      transfers.Receive(room, hosts_[i].process, Tag(i, rank), i);
      parcels[i].in = room;
    }
    for (int distance = 1; distance < roster().size(); ++distance) {
      const int to = (rank + distance) % roster().size();
      transfers.Send(parcels[to].out, hosts_[to].process, Tag(rank, to), to);
    }
  }

  /// MPI only works while it is polled, but a core that polls for long is missed by the step.
  void Await(MpiTransfers& transfers, Deadline& deadline) const {
    using std::chrono::microseconds;
    const Clock::time_point start = Clock::now();
    for (int late = 0; (late = transfers.FirstPending()) >= 0;) {
      const Clock::duration waited = Clock::now() - start;
      if (waited < microseconds(200)) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, microseconds(1000)));
        WaitedFor(late, deadline);
      }
    }
  }

  MpiWorld& world_;
  const std::vector<MpiRank> hosts_;
  const int threads_;
  const int lane_;
  std::vector<std::vector<std::byte>> buffers_;
  std::unique_ptr<MpiTransfers> abandoned_;
};

}  // namespace

std::unique_ptr<MpiWorld> JoinMpi() {
  const std::string path = ModulePath("libsinga_mpi.so", "SINGA_MPI_MODULE");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail("singa's MPI module cannot be loaded: {}", dlerror());
  auto* const entry = reinterpret_cast<decltype(&SingaMpiModule)>(dlsym(library, "SingaMpiModule"));
  Require(entry != nullptr && std::string_view(entry()->interface) == SINGA_MPI_INTERFACE,
          "{} is not the MPI module of this build of singa", path);
  try {
    return entry()->join();
  } catch (const std::runtime_error& error) {
    Fail<Error>("MPI does not start: {}", error.what());
  }
}

std::unique_ptr<Mesh> MakeMpiMesh(const FailureMonitor& monitor, Roster roster, MpiWorld& world,
                                  std::vector<MpiRank> hosts, int lane) {
  return std::make_unique<MpiMesh>(monitor, std::move(roster), world, std::move(hosts), lane);
}

}  // namespace singa::comm
