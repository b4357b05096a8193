#include <cstdlib>
#include <mutex>
#include <thread>

#include "cluster/supervision.h"
#include "cluster/tasks.h"
#include "comm/failure.h"
#include "comm/message_pack.h"
#include "comm/process/child_process.h"
#include "config/job_origin.h"
#include "core/check.h"
#include "core/system/module_path.h"
#include "singa/net/registry.h"

namespace singa {
namespace {

using Json = nlohmann::json;

/// A process's view of its supervisor. Any thread may use it.
class Supervisor {
 public:
  explicit Supervisor(io::Path folder)
      : folder_(std::move(folder)), listener_(&Supervisor::Listen, this) {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() {
    closing_ = true;
    listener_.join();
  }

  const std::atomic<bool>& stop() const { return stop_; }

  void Tell(Event kind, const Json& value = {}) {
    const std::scoped_lock lock(mutex_);
    conversation_.Send(comm::Pack(Json::array({kind, value})));
  }

  void TellFailure(const std::exception_ptr& failure) {
    Tell(Event::kFailure, comm::Failure::Of(failure).Serialize());
  }

 private:
  void Listen() {
    while (!closing_) {
      Tell(Event::kAlive);
      if (conversation_.Receive(comm::Deadline::kSlice)) stop_ = true;
      if (!conversation_.ended()) continue;
      // Nobody would reap this process, or see what it does. Checkpoints survive any death.
      std::error_code ignored;
      std::filesystem::remove_all(folder_, ignored);
      std::_Exit(EXIT_FAILURE);
    }
  }

  const io::Path folder_;
  comm::Conversation conversation_ = comm::Conversation::WithParent();
  std::mutex mutex_;  // Keeps messages whole.
  std::atomic<bool> stop_ = false;
  std::atomic<bool> closing_ = false;
  std::thread listener_;
};

Json Obey(const Json& order, Supervisor& supervisor, int process, const io::Path& folder) {
  const auto on_hang = [&](const std::string& message) {
    supervisor.TellFailure(std::make_exception_ptr(PeerError(message)));
  };
  for (const Json& plugin : order.at("plugins")) LoadPlugin(plugin.get<io::Path>());
  ProcessConfig config{
      Job(order.at("job").get<JobOrigin>()),
      order.at("device"),
      {.workers = order.at("workers"), .on_hang = on_hang, .overcommit = order.at("overcommit")},
      {comm::Launch::Kind::kSupervisor, process, order.at("processes"), "supervised",
       order.at("attempt"), folder}};
  config.device.on_notice = [&](const std::string& notice) {
    supervisor.Tell(Event::kNotice, notice);
  };
  if (order.contains("bench")) return BenchHere(config, order.at("bench"));
  return TrainHere(
      config,
      {.folder = order.at("folder").get<io::Path>(),
       .existing = order.at("existing"),
       .stop = &supervisor.stop(),
       .on_start = [&](const RunStart& start) { supervisor.Tell(Event::kStart, start); },
       .on_step = [&](const RunProgress& now) { supervisor.Tell(Event::kStep, now); },
       .on_report = [&](const Report& report) { supervisor.Tell(Event::kReport, report); },
       .on_notice = config.device.on_notice},
      [&] { supervisor.Tell(Event::kClaim); });
}

}  // namespace

std::optional<int> RunIfSupervised() {
  const std::string host = Environment(kSupervisedVariable);
  if (host.empty()) return std::nullopt;
  unsetenv(kSupervisedVariable);
  const size_t space = host.find(' ');
  const io::Path folder = host.substr(space + 1);
  // This comes before anything that could take the folder for one of ours, and remove it.
  const Json order = Json::from_msgpack(io::InputFile(folder / kOrderFile).ReadAll(), true, false);
  Require(space != std::string::npos && order.contains("attempt"), "{} is only for singa to set",
          kSupervisedVariable);
  Supervisor supervisor(folder);
  try {
    supervisor.Tell(Event::kDone, Obey(order, supervisor, std::stoi(host), folder));
    return EXIT_SUCCESS;
  } catch (...) {
    supervisor.TellFailure(std::current_exception());
    return EXIT_FAILURE;
  }
}

}  // namespace singa
