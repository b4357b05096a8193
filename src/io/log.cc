#include "io/log.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "core/system/module_path.h"
#include "io/durable.h"
#include "io/folder.h"
#include "singa/core/logging.h"

namespace singa {
namespace {

struct Line {
  io::Severity severity;
  std::string text;
  std::source_location where;

  void Emit() const {
    const auto level = severity == io::Severity::kError     ? google::GLOG_ERROR
                       : severity == io::Severity::kWarning ? google::GLOG_WARNING
                                                            : google::GLOG_INFO;
    google::LogMessage(where.file_name(), static_cast<int>(where.line()), level).stream() << text;
  }
};

/// The state of LogTo::kRunFolder.
struct RunLog {
  std::mutex mutex;
  bool open = false;  ///< Until then, lines wait.
  io::Path folder;    ///< Empty without a file.
  std::vector<Line> waiting;

  RunLog() {
    google::InitGoogleLogging("singa");
    for (const auto level :
         {google::GLOG_INFO, google::GLOG_WARNING, google::GLOG_ERROR, google::GLOG_FATAL})
      google::SetLogDestination(level, "");
    // The command prints its errors itself, and a killed process must not lose its last lines.
    if (Environment("GLOG_stderrthreshold").empty()) FLAGS_stderrthreshold = google::GLOG_FATAL;
    if (Environment("GLOG_logbuflevel").empty()) FLAGS_logbuflevel = -1;
  }

  static RunLog& Get() {
    static RunLog log;
    return log;
  }
};

std::atomic<LogTo> log_destination = LogTo::kNowhere;

}  // namespace

void SetLogging(LogTo destination) { log_destination = destination; }

namespace io {

bool IsLogged(Severity severity) {
  return log_destination != LogTo::kNowhere && (severity != Severity::kDetail || VLOG_IS_ON(1));
}

void Log(Severity severity, std::string_view line, std::source_location where) {
  if (!IsLogged(severity)) return;
  Line entry{severity, std::string(line), where};
  if (log_destination == LogTo::kRunFolder) {
    RunLog& log = RunLog::Get();
    const std::scoped_lock lock(log.mutex);
    if (!log.open && !FLAGS_logtostderr) {
      log.waiting.push_back(std::move(entry));
      return;
    }
  }
  entry.Emit();
}

void OpenLog(const Path& run_folder, const std::string& name) {
  if (log_destination != LogTo::kRunFolder || FLAGS_logtostderr) return;
  RunLog& log = RunLog::Get();
  const std::scoped_lock lock(log.mutex);
  const Path folder = run_folder / "logs";
  log.open = true;
  google::SetLogDestination(google::GLOG_INFO, "");
  MakeFolder(folder);
  log.folder = folder;
  google::SetLogSymlink(google::GLOG_INFO, name.c_str());
  google::SetLogDestination(google::GLOG_INFO, (folder / (name + ".")).c_str());
  for (const Line& line : std::exchange(log.waiting, {})) line.Emit();
}

ScopedRunLog::~ScopedRunLog() {
  if (log_destination != LogTo::kRunFolder) return;
  RunLog& log = RunLog::Get();
  const std::scoped_lock lock(log.mutex);
  log.open = false;
  log.folder.clear();
  log.waiting.clear();
}

std::string PointerToLog(int rank) {
  if (log_destination != LogTo::kRunFolder) return "";
  RunLog& log = RunLog::Get();
  const std::scoped_lock lock(log.mutex);
  return log.folder.empty() ? "" : fmt::format(" (log: {}/rank{}.INFO)", log.folder.string(), rank);
}

}  // namespace io
}  // namespace singa
