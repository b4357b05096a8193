#pragma once

#include <string>
#include <vector>

#include "comm/failure_monitor.h"
#include "comm/process/launch.h"

namespace singa::comm {

/// Where processes that cannot yet talk leave notes for each other: a folder that they all see,
/// and that only their user can enter. It is gone once they have all left.
class FileRendezvous {
 public:
  /// The folder is made within `parent`. The monitor must outlive this.
  FileRendezvous(const FailureMonitor& monitor, const io::Path& parent, Launch launch);
  FileRendezvous(const FileRendezvous&) = delete;
  FileRendezvous& operator=(const FileRendezvous&) = delete;
  ~FileRendezvous();

  /// Leaves a note, and returns those of all the processes. Throws PeerError, naming who is
  /// missing, after the monitor's timeout.
  std::vector<std::string> Share(const std::string& note);

 private:
  io::Path NoteOf(int round, int process) const;

  const FailureMonitor& monitor_;
  const Launch launch_;
  const io::Path folder_;
  int rounds_ = 0;
  bool abandoned_ = false;
};

}  // namespace singa::comm
