// A server's decisions, message by message.

#include "train/exchange/shard.h"

#include <cstring>

#include "singa/job/job.h"
#include "support/assertions.h"
#include "train/exchange/step_consensus.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

TEST(SliceParamsTest, CoversEveryElementOnceAndDealsThemEvenly) {
  const std::vector<HeldSegment> params = {{{0, 3, 2}}, {{16, 700016}}, {{700032, 700040}}};
  for (const int servers : {1, 2, 7}) {
    std::vector<int64_t> loads(servers);
    auto param = params.begin();
    int64_t next = 0;
    for (const ParamSlice& slice : SliceParams(params, servers)) {
      if (next == param->end) next = (++param)->begin;
      EXPECT_EQ(slice.begin, next);
      EXPECT_EQ(slice.rate_scale, param->rate_scale);
      EXPECT_LE(slice.size() * sizeof(float), 1 << 20);
      next = slice.end;
      loads[slice.server] += slice.size();
    }
    EXPECT_EQ(next, 700040);
    EXPECT_LE(std::ranges::max(loads) - std::ranges::min(loads), 1);
  }
  EXPECT_EQ(SliceParams(std::span(params).first(1), 5).back().server, 2);
}

TEST(StepConsensusTest, GrantsAWishOnceAtAStepThatNobodyHasPassed) {
  StepConsensus consensus;
  for (int step = 0; step <= 5; ++step) EXPECT_EQ(consensus.Decide(step, 0), 0);  // The fast group.
  EXPECT_EQ(consensus.Decide(2, 2), 0);
  EXPECT_EQ(consensus.Decide(6, 0), 2);
  for (int step = 3; step <= 5; ++step) EXPECT_EQ(consensus.Decide(step, 2), 0);
  EXPECT_EQ(consensus.Decide(6, 2), 2);
  EXPECT_EQ(consensus.Decide(7, 0), 0) << "the slow group only repeated its wish";
  EXPECT_EQ(consensus.Decide(8, 1), 1);
}

TEST(GradientCodecTest, TopKSendsTheLargestAndLosesNothing) {
  ClusterProto cluster;
  cluster.set_compression(ClusterProto::kTopK);
  cluster.set_top_k_ratio(0.3);
  GradientCodec codec(cluster);
  const Floats gradient = {1, -7, 0.5, 4, 3};
  Floats residual(5);
  Floats sum(5);
  std::vector<std::byte> code(codec.EncodedBytes(5));
  codec.Encode(gradient, residual, code);
  codec.AddTo(sum, code);
  EXPECT_EQ(sum, (Floats{0, -7, 0, 4, 0}));
  codec.Encode(gradient, residual, code);
  codec.AddTo(sum, code);
  EXPECT_EQ(sum, (Floats{0, -14, 0, 4, 6}));
  EXPECT_EQ(residual, (Floats{2, 0, 1, 4, 0}));
  EXPECT_TRUE(codec.Fits(code, 5));
  EXPECT_FALSE(codec.Fits(code, 4)) << "a place lies beyond the end";
}

/// Server 0.0, with one slice of one element that starts at 100, and plain SGD at a rate of 1.
class ShardTest : public testing::Test {
 protected:
  void Start(int groups, int workers, const std::string& cluster = "") {
    job_.emplace(Job::FromString("updater { learning_rate { base_lr: 1 } } cluster {" + cluster +
                                 "} neuralnet { layer { type: kReLU } }"));
    topology_ = {groups, workers, 1, 1, 1, std::vector(groups * workers, 0), {0}};
    shard_ = std::make_unique<Shard>(
        Address(), ServerSetup{job_->proto(), topology_, monitor_, {0, 100}, 0, {{{{0, 1}}}}},
        [this](const Msg& msg) {
          float value = 0;
          std::memcpy(&value, msg.frame_data(), sizeof(value));
          answers_ += msg.dst().ToString() + "=" + testing::PrintToString(value) + " ";
        });
    ASSERT_TRUE(Tell({0, 0}, Say::kPut, 0, {100}));
  }

  bool Tell(std::pair<int, int> worker, Say what, int64_t step, const Floats& values = {},
            int slice = 0) {
    Msg msg = MakeMsg({worker.first, worker.second, Entity::kWorker}, {}, what, slice, step);
    if (!values.empty()) msg.add_frame(values.data(), values.size() * sizeof(float));
    return shard_->Handle(std::move(msg));
  }

  /// Those since the last call.
  std::string Answers() { return std::exchange(answers_, ""); }
  std::vector<Address> Awaited() const { return shard_->Awaited(); }

 private:
  std::optional<Job> job_;
  Topology topology_;
  comm::FailureMonitor monitor_{comm::Seconds(1)};
  std::unique_ptr<Shard> shard_;
  std::string answers_;
};

TEST_F(ShardTest, AddsAGroupsGradientsInTheOrderOfItsWorkersOnceAllAreIn) {
  Start(1, 3);
  Tell({0, 2}, Say::kUpdate, 0, {1});
  Tell({0, 0}, Say::kUpdate, 0, {1e8});
  EXPECT_EQ(Answers(), "");
  EXPECT_EQ(Awaited(), (std::vector<Address>{{0, 1, Entity::kWorker}}));
  Tell({0, 1}, Say::kUpdate, 0, {-1e8});  // In the order of arrival, the 1 would be lost.
  EXPECT_EQ(Answers(), "worker 0.0=99 worker 0.1=99 worker 0.2=99 ");
}

TEST_F(ShardTest, GroupsDoNotWaitForEachOtherExceptToMeet) {
  Start(2, 1);
  for (int step = 0; step < 3; ++step) Tell({0, 0}, Say::kUpdate, step, {1});
  EXPECT_EQ(Answers(), "worker 0.0=99 worker 0.0=98 worker 0.0=97 ");
  Tell({0, 0}, Say::kMeet, 3);
  for (int step = 0; step < 3; ++step) Tell({1, 0}, Say::kUpdate, step, {10});
  EXPECT_EQ(Answers(), "worker 1.0=87 worker 1.0=77 worker 1.0=67 ");
  Tell({1, 0}, Say::kMeet, 3);
  EXPECT_EQ(Answers(), "worker 0.0=67 worker 1.0=67 ");
}

TEST_F(ShardTest, StalenessHoldsBackTheGroupThatIsAhead) {
  Start(2, 1, "staleness: 2");
  for (int step = 0; step < 3; ++step) Tell({0, 0}, Say::kUpdate, step, {1});
  EXPECT_EQ(Answers(), "worker 0.0=99 worker 0.0=98 ") << "step 3 needs the other group's step 0";
  Tell({1, 0}, Say::kUpdate, 0, {10});
  EXPECT_EQ(Answers(), "worker 0.0=87 worker 1.0=87 ");
}

TEST_F(ShardTest, MalformedMessagesChangeNothing) {
  Start(1, 1);
  EXPECT_FALSE(Tell({0, 0}, Say::kUpdate, 0, {1, 1}));
  EXPECT_FALSE(Tell({0, 0}, Say::kUpdate, 0));
  EXPECT_FALSE(Tell({0, 0}, Say::kUpdate, -1, {1}));
  EXPECT_FALSE(Tell({0, 0}, Say::kUpdate, 0, {1}, 1));
  EXPECT_FALSE(Tell({0, 0}, Say::kUpdate, 0, {1}, -1));
  EXPECT_FALSE(Tell({0, 1}, Say::kUpdate, 0, {1}));
  EXPECT_FALSE(Tell({1, 0}, Say::kUpdate, 0, {1}));
  for (const Say what :
       {Say::kPut, Say::kValue, Say::kNorm, Say::kChange, Say::kSettled, Say{200}}) {
    EXPECT_FALSE(Tell({0, 0}, what, 0, {1}));
  }
  EXPECT_TRUE(Tell({0, 0}, Say::kGet, 0));
  EXPECT_EQ(Answers(), "worker 0.0=100 ");
}

}  // namespace
}  // namespace singa::test
