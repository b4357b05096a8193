#include "singa/comm/socket.h"

#include <zmq.hpp>

#include <thread>

#include "comm/process/machine.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kLong = 10s;
constexpr auto kShort = 150ms;
constexpr const char* kLoopback = "tcp://127.0.0.1:*";
const Address worker{2, 3, Entity::kWorker};

Msg Note(const std::string& text) {
  Msg msg;
  msg.add_frame(text.data(), text.size());
  return msg;
}

std::string TextOf(const std::optional<Msg>& msg) {
  return msg ? std::string(static_cast<const char*>(msg->frame_data()), msg->frame_size())
             : "nothing";
}

TEST(MsgTest, KeepsAddressesAndReadsFramesInOrder) {
  Msg msg = Note("first");
  msg.add_frame("second", 6);
  msg.set_src(2, 3, Entity::kWorker);
  msg.set_dst(7, Entity::kStub);
  msg.set_type(5);
  EXPECT_EQ(static_cast<int>(msg.src_flag()), 1);
  EXPECT_EQ(msg.dst().ToString(), "process 7");

  Msg reply = msg.CopyAddr();
  reply.SwapAddr();
  EXPECT_EQ(reply.dst(), worker);
  EXPECT_EQ(reply.src_id(), 7);
  EXPECT_EQ(reply.type(), 0);
  EXPECT_EQ(reply.frame_data(), nullptr);

  const Msg copy = msg;
  EXPECT_TRUE(msg.next_frame());
  EXPECT_EQ(TextOf(msg), "second");
  EXPECT_FALSE(msg.next_frame());
  EXPECT_EQ(msg.frame_size(), 0);
  EXPECT_EQ(TextOf(copy), "first");
  while (msg.num_frames() < Msg::kMaxFrames) msg.add_frame(1);
  EXPECT_TRUE(Refuses([&] { msg.add_frame(1); }, {"at most 16 frames"}));
}

TEST(SocketTest, ARouterAnswersTheDealerThatAsked) {
  const comm::PrivateFolder folder;
  EXPECT_EQ(fs::status(folder.path()).permissions(), fs::perms::owner_all);
  for (const std::string& endpoint :
       Strings{"inproc://test", "ipc://" + folder.path().string() + "/0", kLoopback}) {
    SCOPED_TRACE(endpoint);
    Router router;
    const std::string bound = router.Bind(endpoint);
    Dealer params(worker, Channel::kParam);
    Dealer layers(worker, Channel::kLayer);
    params.Connect(bound);
    layers.Connect(bound);
    Msg question = Note("question");
    question.set_src(worker);
    question.set_channel(Channel::kLayer);
    question.set_target(41);
    question.set_step(int64_t{1} << 40);
    ASSERT_TRUE(layers.Send(question));

    Msg msg = router.Receive(kLong).value_or(Msg());
    EXPECT_EQ(TextOf(msg), "question");
    EXPECT_EQ(msg.target(), 41);
    EXPECT_EQ(msg.step(), int64_t{1} << 40);
    EXPECT_FALSE(router.Send(msg)) << "nobody has that address";
    msg.SwapAddr();
    ASSERT_TRUE(router.Send(msg));

    Poller poller;
    poller.Add(params);
    poller.Add(layers);
    EXPECT_EQ(poller.Wait(kLong), &layers);
    EXPECT_EQ(TextOf(layers.Receive()), "question");
    EXPECT_EQ(poller.Wait(1ms), nullptr);
  }
}

TEST(SocketTest, APollerDoesNotLetOneSocketStarveAnother) {
  std::array<Router, 2> routers;
  std::array<Dealer, 2> dealers;
  Poller poller;
  for (size_t i = 0; i < 2; ++i) {
    dealers[i].Connect(routers[i].Bind("inproc://fair" + std::to_string(i)));
    dealers[i].Send(Note("unread"));
    poller.Add(routers[i]);
  }
  const Socket* const first = poller.Wait(kLong);
  ASSERT_NE(first, nullptr);
  EXPECT_NE(poller.Wait(kLong), first);
}

TEST(SocketTest, AFullQueueRefusesInsteadOfWaiting) {
  Dealer dealer({.queue_length = 4});
  dealer.Connect("ipc://" + (comm::PrivateFolder().path() / "nobody").string());
  int queued = 0;
  while (queued < 100 && dealer.Send(Note("x"))) ++queued;
  EXPECT_EQ(queued, 4);
}

TEST(SocketTest, ATakenPortIsNamed) {
  Router first;
  const std::string endpoint = first.Bind(kLoopback);
  EXPECT_TRUE(Fails([&] { Router().Bind(endpoint); }, {"cannot listen at " + endpoint, "in use"}));
  EXPECT_TRUE(Refuses([] { Dealer().Connect("nonsense"); }, {"cannot connect to nonsense"}));
}

TEST(SocketTest, OnlyTheListedKeysGetIn) {
  const KeyPair server = KeyPair::Generate();
  const KeyPair member = KeyPair::Generate();
  const KeyPair stranger = KeyPair::Generate();
  Router router({.keys = server}, {member.public_key});
  const std::string endpoint = router.Bind(kLoopback);
  // A key that another router of this process admits opens only that one.
  const Router other({.keys = server}, {stranger.public_key});

  Dealer unlisted({.keys = stranger});
  unlisted.Connect(endpoint, server.public_key);
  unlisted.Send(Note("unlisted"));
  Dealer plain;
  plain.Connect(endpoint);
  plain.Send(Note("plain"));
  EXPECT_EQ(TextOf(router.Receive(kShort)), "nothing");

  Dealer listed({.keys = member});
  listed.Connect(endpoint, server.public_key);
  listed.Send(Note("listed"));
  EXPECT_EQ(TextOf(router.Receive(kLong)), "listed");
  EXPECT_EQ(TextOf(router.Receive(kShort)), "nothing");
  EXPECT_TRUE(Refuses([&] { Dealer({.keys = member}).Connect(endpoint); }, {"encryption needs"}));
}

TEST(SocketTest, MalformedAndOversizedMessagesHarmNothing) {
  Router router({.max_frame_bytes = 4096});
  const std::string endpoint = router.Bind(kLoopback);
  zmq::context_t context;
  zmq::socket_t tap(context, zmq::socket_type::dealer);
  tap.set(zmq::sockopt::linger, 0);
  tap.bind(kLoopback);
  Dealer sample;
  sample.Connect(tap.get(zmq::sockopt::last_endpoint));
  sample.Send(Note("sample"));
  zmq::message_t first_frame;
  ASSERT_TRUE(tap.recv(first_frame));
  const std::string header = first_frame.to_string();
  const auto with = [&](size_t at, char byte) {
    return std::string(header).replace(at, 1, 1, byte);
  };

  const std::vector<Strings> malformed = {{""},
                                          {"junk", "x"},
                                          {header},
                                          {header + "x", "x"},
                                          {header, "x", "x"},
                                          Strings(1000, header),
                                          {with(3, 2), "another version"},
                                          {with(12, 9), "no such flag"},
                                          {with(7, -1), "a negative group"},
                                          {with(28, 2), "no such channel"}};
  zmq::socket_t raw(context, zmq::socket_type::dealer);
  raw.set(zmq::sockopt::linger, 0);
  raw.connect(endpoint);
  const auto send = [&](const Strings& frames) {
    for (const std::string& frame : frames) {
      raw.send(zmq::buffer(frame),
               &frame == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  };
  std::ranges::for_each(malformed, send);
  send({header, "sound"});
  EXPECT_EQ(TextOf(router.Receive(kLong)), "sound");
  EXPECT_EQ(router.refused(), malformed.size());

  send({header, std::string(100000, 'x')});
  EXPECT_EQ(TextOf(router.Receive(kShort)), "nothing");
  Dealer dealer({.max_frame_bytes = 4096});
  dealer.Connect(endpoint);
  EXPECT_TRUE(Refuses([&] { dealer.Send(Note(std::string(4097, 'x'))); }, {"4097 bytes", "4096"}));
  dealer.Send(Note(std::string(4096, 'x')));
  EXPECT_EQ(TextOf(router.Receive(kLong)).size(), 4096);
}

TEST(SocketTest, TheLongestTimeoutWaitsAndTheShortestDoesNot) {
  constexpr auto kForever = std::chrono::milliseconds::max();
  Router router;
  Dealer dealer(worker, Channel::kParam);
  dealer.Connect(router.Bind("inproc://patient"));
  Poller poller;
  poller.Add(router);
  EXPECT_EQ(TextOf(router.Receive(std::chrono::milliseconds::min())), "nothing");
  EXPECT_EQ(poller.Wait(std::chrono::milliseconds::min()), nullptr);

  const std::jthread sender([&] {
    for (const char* text : {"first", "second"}) {
      std::this_thread::sleep_for(kShort);
      dealer.Send(Note(text));
    }
  });
  ASSERT_EQ(TextOf(router.Receive(kForever)), "first");
  EXPECT_EQ(poller.Wait(kForever), &router);
  EXPECT_EQ(TextOf(router.Receive(kLong)), "second");
}

}  // namespace
}  // namespace singa::test
