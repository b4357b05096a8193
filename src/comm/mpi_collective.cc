#include "comm/mpi_collective.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <thread>

#include "comm/add_up.h"
#include "core/check.h"
#include "core/system/module_path.h"
#include "singa/core/mem_pool.h"

namespace singa::comm {
namespace {

/// The most that one call works on, which bounds our buffers and MPI's.
constexpr size_t kCallBytes = size_t{4} << 20;
/// With many ranks a call works on more, as each part is a message.
constexpr size_t kLeastPartBytes = size_t{64} << 10;

class MpiCollective final : public Collective {
 public:
  MpiCollective(const FailureMonitor& monitor, Roster roster, MpiLane& lane)
      : Collective(monitor, std::move(roster)), lane_(lane) {}

  void Sum(std::span<float> values) override { SumAll(values, MpiLane::Element::kFloat); }
  void Sum(std::span<double> values) override { SumAll(values, MpiLane::Element::kDouble); }
  void SumBFloat16(std::span<uint16_t> values) override {
    SumAll(values, MpiLane::Element::kBFloat16);
  }

  /// Open MPI's non-blocking reduce-scatter sends everything through one rank. An all-to-all sends
  /// each byte once.
  void ReduceScatter(std::span<float> values) override {
    InCalls(std::as_writable_bytes(values), [&](const MpiLane::Parts& parts) {
      std::byte* const received = Buffer(size_t{1} * parts.bytes * size());
      Call(size_t{1} * parts.bytes * (size() - 1), [&] { lane_.StartAllToAll(parts, received); });
      auto* const own = reinterpret_cast<float*>(parts.first + rank() * parts.stride);
      AddUp(
          size(), [&](size_t member) { return received + member * parts.bytes; },
          std::span(own, parts.bytes / sizeof(float)));
    });
  }

  void AllGather(std::span<std::byte> bytes) override {
    InCalls(bytes, [&](const MpiLane::Parts& parts) {
      Call(size_t{1} * parts.bytes * (size() - 1), [&] { lane_.StartAllGather(parts); });
    });
  }

 private:
  std::byte* Buffer(size_t bytes) {
    if (buffer_.size() < bytes) buffer_.resize(bytes);
    return buffer_.data();
  }

  /// Gives `call` a piece of every member's part at a time.
  template <typename Work>
  void InCalls(std::span<std::byte> all, const Work& call) const {
    const size_t stride = all.size() / size();
    const size_t most = AlignUp(std::max(kCallBytes / size(), kLeastPartBytes));
    for (size_t first = 0; first < stride; first += most)
      call({&all[first], static_cast<int>(std::min(most, stride - first)), stride});
  }

  template <typename Element>
  void SumAll(std::span<Element> values, MpiLane::Element element) {
    constexpr size_t kLength = kCallBytes / sizeof(Element);
    for (size_t first = 0; first < values.size(); first += kLength) {
      const std::span<Element> part = Clip(values, first, kLength);
      // With fewer elements than ranks, Open MPI would pass them round a ring.
      const size_t count = std::max<size_t>(part.size(), size());
      const std::span terms(reinterpret_cast<Element*>(Buffer(2 * count * sizeof(Element))), count);
      std::fill(std::ranges::copy(part, terms.begin()).out, terms.end(), 0);
      Element* const sums = count == part.size() ? part.data() : terms.data() + count;
      Call(2 * part.size_bytes() * (size() - 1) / size(),
           [&] { lane_.StartSum(terms.data(), sums, static_cast<int>(count), element); });
      if (sums != part.data()) std::copy_n(sums, part.size(), part.begin());
    }
  }

  void Gather(std::string_view own, std::span<const uint64_t> sizes, std::optional<int> only_to,
              std::span<std::string> all) override {
    const uint64_t total = std::accumulate(sizes.begin(), sizes.end(), uint64_t{0});
    Require<Error>(total <= std::numeric_limits<int>::max(), "MPI cannot gather {} bytes at once",
                   total);
    if (total == 0) return;
    const std::vector<int> counts(sizes.begin(), sizes.end());
    std::vector<int> offsets(size());
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
    const bool receives = only_to.value_or(rank()) == rank();
    const auto* const received = reinterpret_cast<const char*>(Buffer(receives ? total : 0));
    Call(own.size() * (only_to ? 1 : size() - 1), [&] {
      lane_.StartGather(own.data(), buffer_.data(), counts, offsets, only_to.value_or(-1));
    });
    for (int i = 0; receives && i < size(); ++i) all[i].assign(received + offsets[i], counts[i]);
  }

  template <typename Start>
  void Call(size_t bytes_sent, const Start& start) {
    monitor().Check();
    try {
      start();
      Await();
    } catch (const Error&) {
      lane_.Abandon();
      throw;
    } catch (const std::runtime_error& error) {
      lane_.Abandon();
      // Another thread has given MPI up, and is about to say why.
      for (Deadline moment(Seconds(1)); !moment.Exhausted();
           std::this_thread::sleep_for(Deadline::kSlice))
        monitor().Check();
      Fail<PeerError>("MPI has failed: {}", error.what());
    }
    Count(bytes_sent);
  }

  /// MPI only works while it is polled, but a core that polls for long is missed by the step.
  void Await() {
    using std::chrono::microseconds;
    Deadline wait(deadline());
    for (const Clock::time_point start = Clock::now(); !lane_.Poll();) {
      const Clock::duration waited = Clock::now() - start;
      if (waited < microseconds(200)) {
        std::this_thread::yield();
        continue;
      }
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, microseconds(1000)));
      if (waited > Deadline::kSlice) lane_.Listen();
      wait.Endure(monitor(), [this] { return WhoIsLate(); });
    }
  }

  /// Every rank that is waiting too answers within a few milliseconds.
  std::string WhoIsLate() {
    lane_.AskForHeartbeats();
    for (Deadline answers(std::min(monitor().timeout(), Seconds(0.5))); !answers.Exhausted();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      lane_.Listen();
    }
    const std::vector<int> late = lane_.LateRanks();
    if (late.empty()) return "the network of " + name();
    return monitor().NameOf(roster().members[late.front()]) +
           (late.size() > 1 ? fmt::format(", like {} more,", late.size() - 1) : "");
  }

  MpiLane& lane_;
  std::vector<std::byte> buffer_;
};

/// What the user has set, as with `mpirun --mca`, stays.
void ConfigureMpi(const Launch& launch, const std::string& interface) {
  const auto suggest = [](const char* variable, const std::string& value) {
    setenv(variable, value.c_str(), 0);
  };
  // Rabenseifner's sum sends the fewest bytes, in 2 log N steps. The default is a plain tree.
  suggest("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3");
  if (launch.one_machine) {
    suggest("OMPI_MCA_pml", "ob1");
    suggest("OMPI_MCA_btl", "self,vader");
    suggest("UCX_TLS", "self,sm");
    suggest("FI_PROVIDER", "shm");
    return;
  }
  // A larger message would first ask for leave, and the answer wait behind the other side's data.
  for (const char* limit : {"OMPI_MCA_btl_tcp_eager_limit", "OMPI_MCA_btl_tcp_rndv_eager_limit",
                            "OMPI_MCA_btl_tcp_max_send_size"})
    suggest(limit, std::to_string(kCallBytes / 2 + 4096));
  if (interface.empty()) return;
  suggest("OMPI_MCA_btl_tcp_if_include", interface);
  suggest("FI_TCP_IFACE", interface);
}

}  // namespace

std::unique_ptr<MpiWorld> JoinMpi(const Launch& launch, const std::string& interface) {
  const std::string path = ModulePath("libsinga_mpi.so", "SINGA_MPI_MODULE");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail("singa's MPI module cannot be loaded: {}", dlerror());
  auto* const entry = reinterpret_cast<decltype(&SingaMpiModule)>(dlsym(library, "SingaMpiModule"));
  Require(entry != nullptr && std::string_view(entry()->interface) == SINGA_MPI_INTERFACE,
          "{} is not the MPI module of this build of singa", path);
  Require(entry()->open_mpi == (launch.mpi == Launch::Mpi::kOpenMpi),
          "singa's MPI module is built for {}, and the launcher belongs to another MPI",
          entry()->open_mpi ? "Open MPI" : "MPICH");
  ConfigureMpi(launch, interface);
  try {
    return entry()->join();
  } catch (const std::runtime_error& error) {
    Fail<Error>("MPI does not start: {}", error.what());
  }
}

std::unique_ptr<Collective> MakeMpiCollective(const FailureMonitor& monitor, Roster roster,
                                              MpiLane& lane) {
  return std::make_unique<MpiCollective>(monitor, std::move(roster), lane);
}

}  // namespace singa::comm
