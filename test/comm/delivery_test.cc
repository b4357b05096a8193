// Each message arrives once and in order, or the silent process is named.

#include <numeric>
#include <random>

#include "comm/stub.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

using namespace std::chrono_literals;
using comm::Link;

Msg Numbered(int number, size_t bytes = 0) {
  Msg msg;
  msg.set_target(number);
  std::ranges::fill(msg.add_frame(bytes), std::byte{1});
  return msg;
}

std::vector<int> UpTo(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// What arrives of 500 messages, over a wire that drops, doubles and delays a tenth each, both
/// ways.
std::vector<int> OverABadWire(const Link::Options& options, unsigned seed) {
  std::mt19937 random(seed);
  const auto happens = [&] { return random() % 10 == 0; };
  std::array<std::multimap<int, Msg>, 2> wires;
  int now = 0;
  const auto onto = [&](int side) {
    return [&, side](const Msg& msg) {
      for (int copies = happens() ? 0 : (happens() ? 2 : 1); copies > 0; --copies) {
        wires[side].emplace(now + 1 + (happens() ? static_cast<int>(random() % 30) : 0), msg);
      }
    };
  };
  std::vector<int> arrived;
  std::array<Link, 2> links = {
      Link(options, onto(1), [](const Msg&) { ADD_FAILURE(); }),
      Link(options, onto(0), [&](const Msg& msg) { arrived.push_back(msg.target()); })};
  const auto start = comm::Clock::now();
  for (; now < 20000 && (now < 500 || !links[0].settled()); ++now) {
    if (now < 500) links[0].Send(Numbered(now, 100));
    for (int side : {0, 1}) {
      while (!wires[side].empty() && wires[side].begin()->first <= now) {
        links[side].Receive(std::move(wires[side].extract(wires[side].begin()).mapped()));
      }
      links[side].Tick(start + now * 1ms);
    }
  }
  return arrived;
}

TEST(LinkTest, DeliversOnceAndInOrderOverABadWire) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    EXPECT_EQ(OverABadWire({.window_bytes = 20000, .resend_after = 10ms}, seed), UpTo(500)) << seed;
  }
  EXPECT_LT(OverABadWire({.resend_after = 10ms, .resend = false}, 0).size(), 500);
  EXPECT_GT(OverABadWire({.resend_after = 10ms, .deduplicate = false}, 0).size(), 500);
}

TEST(LinkTest, PutsNoMoreThanItsWindowOnTheWire) {
  size_t bytes = 0;
  Link link({.window_bytes = 1 << 20}, [&](const Msg& msg) { bytes += msg.bytes(); }, {});
  for (int i = 0; i < 100; ++i) link.Send(Numbered(i, 1 << 18));
  EXPECT_EQ(bytes, 4 << 18);
  Msg acknowledgement;
  acknowledgement.postmark().acknowledged = 2;
  link.Receive(acknowledgement);
  EXPECT_EQ(bytes, 6 << 18);
}

/// A process with one worker, whose id is that of the process.
struct Process {
  Process(int number, uint64_t job, comm::Seconds timeout = 30s)
      : monitor(timeout),
        stub(monitor,
             {number, job, [](const Address& party) { return party.id < 2 ? party.id : -1; }}),
        endpoint(stub.Listen("tcp://127.0.0.1:*", {})),
        socket(stub.Open({0, number, Entity::kWorker}, Channel::kParam)) {}

  void Send(int to, int number) {
    Msg msg = Numbered(number);
    msg.set_dst(0, to, Entity::kWorker);
    socket.Send(std::move(msg));
  }

  int Receive() { return socket.Receive(10s).value_or(Numbered(-1)).target(); }

  void AwaitFailure() const {
    for (comm::Deadline deadline(10s); !deadline.Exhausted(); std::this_thread::sleep_for(1ms))
      monitor.Check();
  }

  comm::FailureMonitor monitor;
  comm::Stub stub;
  std::string endpoint;
  Dealer socket;
};

std::vector<comm::Stub::Peer> Peers(const Process& first, const Process& second) {
  return {{"the first", first.endpoint}, {"the second", second.endpoint}};
}

TEST(StubTest, AWorkerOfAnEarlierJobIsTurnedAway) {
  Process first(0, 8);
  Process second(1, 8);
  Process ghost(1, 7);
  first.stub.Start(Peers(first, second));
  ghost.stub.Start(Peers(first, ghost));
  for (int i = 0; i < 3; ++i) ghost.Send(0, 666);
  for (comm::Deadline deadline(10s); first.stub.refused() < 3;) ASSERT_FALSE(deadline.Exhausted());

  // Neither its messages nor its failure reach the job.
  ghost.monitor.Raise(std::make_exception_ptr(Error("boo")));
  second.stub.Start(Peers(first, second));
  second.Send(5, 666);
  for (int i = 0; i < 3; ++i) second.Send(0, i);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(first.Receive(), i);
  first.Send(0, 10);
  first.Send(1, 11);
  EXPECT_EQ(first.Receive(), 10);
  EXPECT_EQ(second.Receive(), 11);
  EXPECT_EQ(first.monitor.failure(), nullptr);
}

TEST(StubTest, ASilentProcessIsNamedAndAnIdleOneIsNot) {
  Process first(0, 1, 500ms);
  {
    Process second(1, 1, 500ms);
    first.stub.Start(Peers(first, second));
    second.stub.Start(Peers(first, second));
    std::this_thread::sleep_for(1s);
    EXPECT_EQ(first.monitor.failure(), nullptr);
  }
  EXPECT_TRUE(Fails([&] { first.AwaitFailure(); }, {"the second has been silent for 0.5 s"}));
}

TEST(StubTest, AFailureReachesTheOtherProcesses) {
  Process first(0, 1);
  Process second(1, 1);
  first.stub.Start(Peers(first, second));
  second.stub.Start(Peers(first, second));
  second.Send(0, 1);
  ASSERT_EQ(first.Receive(), 1);
  second.monitor.Raise(std::make_exception_ptr(InputError("row 7 is bad")));
  try {
    first.AwaitFailure();
    ADD_FAILURE();
  } catch (const RelayedError& error) {
    EXPECT_STREQ(error.what(), "row 7 is bad");
    EXPECT_TRUE(error.bad_input());
  }
}

}  // namespace
}  // namespace singa::test
