#include "singa/core/worker_thread.h"

#include <semaphore>

#include "net/harness.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using WorkerThreadTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(WorkerThreadTest);

TEST_P(WorkerThreadTest, RunsItsBodyOnAnotherThreadAndCanStartAgain) {
  const Tensor total = Full({2}, 0, device());
  std::thread::id id;
  WorkerThread thread(device(), [&](const WorkerThread& self) {
    id = std::this_thread::get_id();
    if (!self.cancelled()) Store(Full({2}, 1, self.device()), {total, Write::kAdd});
  });
  thread.Join();
  for (int run = 0; run < 2; ++run) {
    thread.Start();
    EXPECT_TRUE(Refuses<Error>([&] { thread.Start(); }, "already started"));
    thread.Join();
    thread.Cancel();
  }
  EXPECT_NE(id, std::this_thread::get_id());
  EXPECT_EQ(Read(total), Values(2, 2));
}

TEST_P(WorkerThreadTest, StoppingSetsTheFlagAndThenWakesTheBody) {
  for (const bool by_destructor : {false, true}) {
    Names events;
    std::binary_semaphore wake(0);
    {
      WorkerThread thread(device(),
                          [&](const WorkerThread& self) {
                            wake.acquire();
                            events.emplace_back(self.cancelled() ? "cancelled" : "not cancelled");
                          },
                          {.before_start = [&] { events.emplace_back("start"); },
                           .before_stop =
                               [&] {
                                 events.emplace_back("stop");
                                 wake.release();
                               }});
      thread.Start();
      if (!by_destructor) thread.Stop();
    }
    EXPECT_EQ(events, (Names{"start", "stop", "cancelled"}));
  }
}

TEST_P(WorkerThreadTest, ItsExceptionReachesTheCallerOnce) {
  WorkerThread thread(device(), [](const WorkerThread&) { throw OutOfMemoryError("no room"); });
  thread.Start();
  EXPECT_TRUE(Refuses<OutOfMemoryError>([&] { thread.Join(); }, "no room"));
  EXPECT_NO_THROW(thread.Join());
  thread.Start();
  EXPECT_TRUE(Refuses<OutOfMemoryError>([&] { thread.Stop(); }, "no room"));
  thread.Start();  // The destructor drops this one.
  EXPECT_TRUE(Refuses([] { WorkerThread(nullptr, [](const WorkerThread&) {}); }, "needs a device"));
}

}  // namespace
}  // namespace singa::test
