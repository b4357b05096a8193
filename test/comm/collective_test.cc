#include "comm/collective.h"

#include <thread>

#include "comm/message_pack.h"
#include "comm/stub.h"
#include "core/bfloat16.h"
#include "support/assertions.h"
#include "train/exchange/topology.h"

namespace singa::test {
namespace {

using namespace std::chrono_literals;
using comm::Collective;

/// The parameter says whether the mesh goes through a stub.
class CollectiveTest : public testing::TestWithParam<bool> {
 protected:
  /// Runs `work` for each member on a thread, and throws the first failure.
  static void Among(int size, const std::function<void(Collective&)>& work,
                    comm::Seconds timeout = 5s) {
    comm::FailureMonitor monitor(timeout);
    comm::Stub stub(monitor, {});
    const std::vector<Address> members = Topology{.workers = size}.WorkersOf(0);
    std::vector<std::unique_ptr<comm::Mesh>> meshes = comm::MakeThreadMesh(monitor, members);
    for (int rank = 0; GetParam() && rank < size; ++rank) {
      meshes[rank] = comm::MakeSocketMesh(
          monitor, {members, rank}, stub.Open(members[rank], Channel::kLayer), Channel::kLayer);
    }
    stub.Start({});
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (auto& mesh : meshes) {
      threads.emplace_back([&] {
        const auto collective = comm::MakeCollective(std::move(mesh));
        monitor.Guard([&] { work(*collective); });
      });
    }
    threads.clear();
    monitor.Check();
  }
};
INSTANTIATE_TEST_SUITE_P(Over, CollectiveTest, testing::Bool(),
                         [](const auto& stub) { return stub.param ? "sockets" : "threads"; });

/// Of such different sizes that the order of a sum shows.
float Term(int rank, size_t i) {
  return static_cast<float>(i % 977 + 1) / 7 * (rank % 2 == 0 ? 1e4F : -0.3F) +
         static_cast<float>(rank);
}

TEST_P(CollectiveTest, SumsInTheOrderOfTheMembersAtEveryLength) {
  for (const int size : {1, 2, 3, 5}) {
    Among(size, [size](Collective& collective) {
      // The last takes several rounds of the largest parcels.
      for (const size_t length : {0, 1, 4, 20001, size <= 3 ? 800003 : 7}) {
        std::vector<float> values(length);
        std::vector<float> expected(length);
        for (size_t i = 0; i < length; ++i) {
          values[i] = Term(collective.rank(), i);
          for (int rank = 0; rank < size; ++rank) expected[i] += Term(rank, i);
        }
        collective.Sum(values);
        EXPECT_TRUE(values == expected) << size << " members, length " << length;
      }
    });
  }
}

TEST_P(CollectiveTest, SumsDoublesExactlyAndRoundsBFloat16Once) {
  Among(3, [](Collective& collective) {
    std::vector<double> doubles = {collective.rank() == 0 ? 1e15 : 0.5};
    collective.Sum(doubles);
    EXPECT_EQ(doubles[0], 1e15 + 1);
    // 256 + 1 alone would round back to 256.
    std::vector<uint16_t> halves(30000, ToBFloat16(collective.rank() == 0 ? 256 : 1));
    collective.SumBFloat16(halves);
    EXPECT_TRUE(halves == std::vector<uint16_t>(30000, ToBFloat16(258)));
  });
}

TEST_P(CollectiveTest, ALongSumSendsLessThanTwiceItsSize) {
  Among(4, [](Collective& collective) {
    std::vector<float> values(100000);
    collective.Sum(values);
    EXPECT_EQ(collective.bytes_sent(), 2 * 3 * 25000 * sizeof(float));
  });
}

TEST_P(CollectiveTest, AReduceScatterAndAnAllGatherAreTheHalvesOfASum) {
  Among(3, [](Collective& collective) {
    std::vector<float> halves(size_t{3} * 300007);
    for (size_t i = 0; i < halves.size(); ++i) halves[i] = Term(collective.rank(), i);
    std::vector<float> sums = halves;
    collective.Sum(sums);
    const size_t sent = collective.bytes_sent();
    collective.ReduceScatter(halves);
    collective.AllGather(std::as_writable_bytes(std::span(halves)));
    EXPECT_TRUE(halves == sums);
    EXPECT_EQ(collective.bytes_sent(), 2 * sent);
  });
}

TEST(MessagePack, RefusesWhatIsNestedTooDeepOrCutOff) {
  EXPECT_EQ(comm::Unpack(std::string(64, '\x91') + '\x07', "it").flatten().front(), 7);
  EXPECT_TRUE(
      Refuses([] { comm::Unpack(std::string(1000000, '\x91'), "it"); }, {"more than 64 deep"}));
  EXPECT_TRUE(Refuses([] { comm::Unpack("\x92\x01", "it"); }, {"it is damaged"}));
}

TEST_P(CollectiveTest, SharesBytesOfAnyLength) {
  const Strings notes = {"", std::string((2 << 20) + 5, 'x') + "y", "z"};
  Among(3, [&](Collective& collective) {
    EXPECT_TRUE(collective.Share(notes[collective.rank()]) == notes);
    EXPECT_TRUE(collective.Share(notes[collective.rank()], 2) ==
                (collective.rank() == 2 ? notes : Strings(3)));
  });
}

TEST_P(CollectiveTest, NamesAMemberThatStaysAwayOrIsOutOfStep) {
  const auto sum = [](size_t length_of_second) {
    return [=](Collective& collective) {
      std::vector<float> values(collective.rank() == 1 ? length_of_second : 1);
      collective.Sum(values);
    };
  };
  EXPECT_TRUE(Fails([&] { Among(3, sum(0), 20ms); }, {"worker 0.1 has not answered for 0.2 s"}));
  EXPECT_TRUE(Fails([&] { Among(2, sum(2)); }, {"is out of step"}));
}

}  // namespace
}  // namespace singa::test
