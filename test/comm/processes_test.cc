// How processes are started, and how they meet.

#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "comm/process/child_process.h"
#include "comm/process/file_rendezvous.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

bool RefusesASecondReap() noexcept {
  comm::ChildProcess child({.program = "/bin/sh", .arguments = {"-c", "exit 3"}});
  if (child.Reap() != "exited with status 3") return false;
  try {
    child.Reap();
    return false;
  } catch (const Error& error) {
    return std::string_view(error.what()) == "cannot wait for a child process twice";
  }
}

// A fork has no other children. So even unguarded, a second wait there would end at once with
// ECHILD, and never come to send a signal.
TEST(ChildProcessTest, IsReapedOnlyOnce) {
  const pid_t forked = fork();
  if (forked == 0) _exit(RefusesASecondReap() ? 0 : 1);
  ASSERT_GT(forked, 0);
  int status = -1;
  ASSERT_EQ(waitpid(forked, &status, 0), forked);
  EXPECT_EQ(status, 0);
}

TEST(FileRendezvousTest, AnEmptyNoteIsANote) {
  const ScratchFolder folder;
  const comm::FailureMonitor monitor(comm::Seconds(10));
  {
    comm::FileRendezvous first(monitor, "run", {.process = 0, .processes = 2, .id = "test"});
    comm::FileRendezvous second(monitor, "run", {.process = 1, .processes = 2, .id = "test"});
    std::future<Strings> theirs = std::async(std::launch::async, [&] { return second.Share(""); });
    EXPECT_EQ(first.Share("here"), (Strings{"here", ""}));
    EXPECT_EQ(theirs.get(), (Strings{"here", ""}));
  }
  EXPECT_EQ(NamesIn("run"), Strings{});
}

}  // namespace
}  // namespace singa::test
