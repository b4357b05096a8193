#include "cluster/supervisor.h"

#include <set>

#include "cluster/supervision.h"
#include "comm/failure.h"
#include "comm/message_pack.h"
#include "comm/process/child_process.h"
#include "config/job_origin.h"
#include "core/check.h"
#include "core/system/module_path.h"
#include "io/durable.h"
#include "io/log.h"
#include "net/user/user_types.h"

namespace singa {
namespace {

using Json = nlohmann::json;
using OnEvent = std::function<void(Event, const Json&)>;

/// One life of all the processes.
class Attempt {
 public:
  Attempt(const ProcessConfig& config, const Topology& topology, Json order, int number,
          OnEvent on_event)
      : topology_(topology),
        timeout_(config.job.proto().cluster().timeout_seconds()),
        on_event_(std::move(on_event)) {
    Require(Environment(kSupervisedVariable).empty(),
            "{} must call singa::RunIfSupervised before it runs a job",
            config.cluster.program.string());
    Require(!config.device.pool,
            "a memory pool cannot be handed to other processes; leave "
            "ClusterOptions::program empty to run them as threads");
    Require(config.job.feeds().empty(),
            "data in memory cannot be handed to other processes; register a DataSource, or leave "
            "ClusterOptions::program empty to run them as threads");
    order.update({{"job", config.job.origin()},
                  {"plugins", LoadedPlugins()},
                  {"device", config.device},
                  {"workers", config.cluster.workers},
                  {"overcommit", config.cluster.overcommit},
                  {"processes", topology.processes},
                  {"attempt", number}});
    io::OutputFile(folder_.path() / kOrderFile).Append(comm::Pack(order));
    for (int process = 0; process < topology.processes; ++process) {
      children_.emplace_back(comm::ChildProcess::Options{.program = config.cluster.program,
                                                         .environment = {fmt::format(
                                                             "{}={} {}", kSupervisedVariable,
                                                             process, folder_.path().string())},
                                                         .sheltered = true},
                             timeout_);
    }
  }

  /// Returns the first process's result. Throws PeerError if a process dies or falls silent.
  Json Finish(const std::atomic<bool>* stop) {
    for (bool told = false;;) {
      std::vector<const comm::Conversation*> open;
      for (Child& child : children_) {
        if (!child.process.conversation().ended()) open.push_back(&child.process.conversation());
      }
      if (open.empty()) break;
      if (!told && stop != nullptr && *stop) {
        for (const comm::Conversation* conversation : open) conversation->Send("stop");
        told = true;
      }
      comm::Conversation::WaitForAny(open, comm::Deadline::kSlice);
      try {
        for (int process = 0; process < topology_.processes; ++process) Attend(process);
      } catch (const PeerError&) {
        if (!result_) throw;
        break;  // The run is complete, and nothing more is needed of any process.
      }
    }
    if (!result_) throw PeerError(hearsay_);
    return *result_;
  }

 private:
  struct Child {
    comm::ChildProcess process;
    comm::Deadline silence;
    bool accounted_for = false;  ///< It has said why it ends.

    Child(comm::ChildProcess::Options options, comm::Seconds timeout)
        : process(std::move(options)), silence(timeout) {}
  };

  void Attend(int process) {
    Child& child = children_[process];
    comm::Conversation& conversation = child.process.conversation();
    if (conversation.ended()) return;
    // A busy one must not keep the others from being heard.
    for (int turn = 0; turn < 64; ++turn) {
      const std::optional<std::string> message = conversation.Receive({});
      if (!message) break;
      child.silence.Renew();
      const Json event = comm::Unpack(*message, "a message of " + topology_.NameOf(process));
      Take(event.at(0), event.at(1), process);
    }
    if (conversation.ended()) {
      const std::string end = child.process.Reap();
      if (child.accounted_for) return;
      Fail<PeerError>("{} {}{}", topology_.NameOf(process), end.empty() ? "has ended early" : end,
                      io::PointerToLog(process));
    }
    if (child.silence.Exhausted()) {
      Fail<PeerError>("{} has been silent for {:g} s{}", topology_.NameOf(process),
                      timeout_.count(), io::PointerToLog(process));
    }
  }

  void Take(Event kind, const Json& value, int process) {
    if (kind == Event::kAlive) return;
    if (kind != Event::kDone && kind != Event::kFailure) {
      on_event_(kind, value);
      return;
    }
    children_[process].accounted_for = true;
    if (kind == Event::kDone) {
      if (process == 0) result_ = value;
      return;
    }
    const comm::Failure failure = comm::Failure::Parse(value.get<std::string>());
    if (failure.kind == comm::Failure::Kind::kInput) throw InputError(failure.message);
    if (failure.kind == comm::Failure::Kind::kPeer) throw PeerError(failure.message);
    if (failure.kind != comm::Failure::Kind::kRelayed) throw Error(failure.message);
    hearsay_ = failure.message;  // The process that it happened in knows better.
  }

  const Topology& topology_;
  const comm::Seconds timeout_;
  const OnEvent on_event_;
  const comm::PrivateFolder folder_;
  std::deque<Child> children_;
  std::optional<Json> result_;
  std::string hearsay_;
};

}  // namespace

RunResult SuperviseTraining(const ProcessConfig& config, const Topology& topology,
                            const RunOptions& options) {
  Json order = {{"folder", options.folder}, {"existing", options.existing}};
  const io::ScopedRunLog run_log;
  std::set<std::string> notices;
  const OnEvent on_event = [&](Event kind, const Json& value) {
    if (kind == Event::kClaim) {
      order["existing"] = ExistingRun::kResume;
      io::OpenLog(options.folder, "supervisor");
    }
    if (kind == Event::kNotice && notices.insert(value).second) options.on_notice(value);
    if (kind == Event::kStart && options.on_start) options.on_start(value);
    if (kind == Event::kStep && options.on_step) options.on_step(value.get<RunProgress>());
    if (kind == Event::kReport && options.on_report) options.on_report(value);
  };
  const int most = config.job.proto().cluster().max_restarts();
  for (int restarts = 0;; ++restarts) {
    try {
      io::Log(io::Severity::kInfo, "starting " + topology.ToString());
      RunResult result = Attempt(config, topology, order, restarts, on_event).Finish(options.stop);
      result.restarts = restarts;
      return result;
    } catch (const PeerError& error) {
      io::Log(io::Severity::kError,
              fmt::format("{}; {} of {} restarts are used", error.what(), restarts, most));
      if (options.stop != nullptr && *options.stop) throw;
      Require<PeerError>(
          restarts < most,
          "{}\nthe job has used its {} restart{} (cluster.max_restarts); continue with --resume",
          error.what(), most, most == 1 ? "" : "s");
      options.on_notice(fmt::format("{}; going back to the last checkpoint (restart {} of {})",
                                    error.what(), restarts + 1, most));
    }
  }
}

BenchResult SuperviseBench(const ProcessConfig& config, const Topology& topology,
                           const BenchOptions& options) {
  const OnEvent on_event = [&](Event kind, const Json& value) {
    if (kind == Event::kNotice && config.device.on_notice) config.device.on_notice(value);
  };
  return Attempt(config, topology, {{"bench", options}}, 0, on_event).Finish(nullptr);
}

}  // namespace singa
