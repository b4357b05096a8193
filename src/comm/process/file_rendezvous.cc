#include "comm/process/file_rendezvous.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <new>
#include <set>
#include <thread>

#include "core/check.h"
#include "core/text.h"
#include "io/durable.h"
#include "io/folder.h"

namespace singa::comm {
namespace {

constexpr uint64_t kLongestNote = uint64_t{1} << 20;

void MakePrivateFolder(const io::Path& folder) {
  try {
    io::MakeFolder(folder.parent_path());
  } catch (const Error& error) {
    Fail("{}\nthe run folder must be writable; choose another with --out", error.what());
  }
  struct stat status{};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    Fail("{}: cannot create the folder: {}", folder.string(), io::LastError());
  }
  Require(S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
              (status.st_mode & (S_IRWXG | S_IRWXO)) == 0,
          "{}: the job's processes meet here, so it must be a folder that only you can enter",
          folder.string());
}

/// Listing a folder makes NFS look again, where asking for one name may not.
std::set<io::Path> List(const io::Path& folder, std::error_code& error) {
  const std::vector<io::Path> entries = io::EntriesOf(folder, error);
  return {entries.begin(), entries.end()};
}

}  // namespace

FileRendezvous::FileRendezvous(const FailureMonitor& monitor, const io::Path& parent, Launch launch)
    : monitor_(monitor),
      launch_(std::move(launch)),
      folder_(parent / (".singa-meeting-" + launch_.id)) {
  MakePrivateFolder(folder_);
}

FileRendezvous::~FileRendezvous() {
  constexpr int kLeaving = -1;
  std::ofstream(NoteOf(kLeaving, launch_.process)).close();
  std::error_code ignored;
  const std::set<io::Path> present = List(folder_, ignored);
  for (int process = 0; process < launch_.processes; ++process) {
    if (!abandoned_ && !present.contains(NoteOf(kLeaving, process))) return;
  }
  std::filesystem::remove_all(folder_, ignored);
}

io::Path FileRendezvous::NoteOf(int round, int process) const {
  return folder_ / fmt::format("{}.{}", round, process);
}

std::vector<std::string> FileRendezvous::Share(const std::string& note) {
  const int round = rounds_++;
  io::WriteDurably(NoteOf(round, launch_.process), note);
  std::vector<std::string> notes(launch_.processes);
  std::vector<bool> arrived(launch_.processes);
  for (Deadline deadline(monitor_.timeout());;) {
    std::error_code error;
    const std::set<io::Path> present = List(folder_, error);
    // Waiting cures the passing errors of a shared file system, but not this one.
    if (error == std::errc::not_enough_memory) throw std::bad_alloc();
    std::vector<std::string> missing;
    for (int process = 0; process < launch_.processes; ++process) {
      if (!arrived[process] && present.contains(NoteOf(round, process))) {
        notes[process] = io::InputFile(NoteOf(round, process)).ReadAll(kLongestNote);
        arrived[process] = true;
      }
      if (!arrived[process]) missing.push_back(std::to_string(process));
    }
    if (missing.empty()) return notes;
    monitor_.Check();
    if (deadline.Exhausted()) {
      abandoned_ = true;
      Fail<PeerError>("process {} of {} has not started within {:g} s{}", ListSome(missing),
                      launch_.processes, monitor_.timeout().count(),
                      launch_.external()
                          ? fmt::format("; all must see {}. If they are not meant to be one job, "
                                        "set SINGA_LAUNCHER=none",
                                        folder_.parent_path().string())
                          : "");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(launch_.external() ? 20 : 2));
  }
}

}  // namespace singa::comm
