#pragma once

#include <string>
#include <vector>

#include "comm/launch.h"
#include "comm/watch.h"

namespace singa::comm {

/// Where processes that cannot yet talk leave notes for each other: a folder that they all see,
/// and that only their user can enter. It is gone once they have all left.
class MeetingPlace {
 public:
  /// The folder is made within `parent`. The watch must outlive this.
  MeetingPlace(const Watch& watch, const io::Path& parent, Launch launch);
  MeetingPlace(const MeetingPlace&) = delete;
  MeetingPlace& operator=(const MeetingPlace&) = delete;
  ~MeetingPlace();

  /// Leaves a note, and returns those of all the processes. Throws PeerError, naming who is
  /// missing, after the watch's timeout.
  std::vector<std::string> Share(const std::string& note);

 private:
  io::Path NoteOf(int round, int process) const;

  const Watch& watch_;
  const Launch launch_;
  const io::Path folder_;
  int rounds_ = 0;
  bool abandoned_ = false;
};

}  // namespace singa::comm
