#include <cmath>

#include "backend/gpu_test.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"
#include "support/scripted_layer.h"
#include "train/worker_state.h"

namespace singa::test {
namespace {

using ReplayTest = GpuTest;
using SimulatedReplayTest = GpuTest;
using DivergenceTest = DeviceTest;
SINGA_ON_EVERY_GPU(ReplayTest);
SINGA_ON_THE_SIMULATOR(SimulatedReplayTest);
SINGA_ON_EVERY_DEVICE(DivergenceTest);

// Its batches are too large to travel as a kernel's argument.
const std::string resnet = RandomInput(12, {3, 6, 6}) + kSmallResNet;

/// Everything in it that can differ from step to step does.
std::string Settings(int accumulate, bool replay) {
  return fmt::format(R"(train_steps: 8 warmup_steps: 3 optimize {{ replay: {} }} updater {{
      type: kAdamW accumulate: {} clip_norm: 1 learning_rate {{ type: kCosine base_lr: 0.01 }} }})",
                     replay, accumulate);
}

struct Notices final : WorkerObserver {
  void OnNotice(const std::string& notice) override { all.push_back(notice); }
  Names all;
};

/// y = x, from a layer that is marked replayable and may then break that promise.
template <int Misdeed>
class PromisingLayer final : public Layer {
 public:
  static constexpr LayerTraits kTraits = {.replayable = true};
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(input_shape());
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    if (Misdeed == 1) input().ToVector();
    if (Misdeed == 2) device()->Synchronize();
    if (Misdeed == 3) output().Assign(std::vector<float>(output().size()));
    if (Misdeed == 4) Tensor::Empty({1}, device());
    if (Misdeed == 5) *output().data() = 0;
    Store(input(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override { Store(output_grad(), input_grad()); }
};

template <int... Misdeeds>
void RegisterPromisingLayers() {
  (Register<PromisingLayer<Misdeeds>>(fmt::format("Promising{}", Misdeeds)), ...);
}

std::string NetWith(const std::string& user_type) {
  [[maybe_unused]] static const bool registered =
      (RegisterPromisingLayers<0, 1, 2, 3, 4, 5>(), true);
  return RandomInput(4, {5}) + fmt::format(R"(
      layer {{ type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }} layer {{ type: kBatchNorm }}
      layer {{ name: "mine" user_type: "{}" }} layer {{ type: kSoftmaxLoss }})",
                                           user_type);
}

/// Trains with and without replay, expects the same bits, and returns the notices.
Names TrainBothWays(const std::shared_ptr<Device>& device, const std::string& layers,
                    int accumulate, bool replays) {
  Trainer eager(Settings(accumulate, false), layers, device);
  Trainer replayed(Settings(accumulate, true), layers, device);
  Notices notices;
  replayed.worker().state().SetObserver(&notices);
  EXPECT_EQ(replayed.Train(6), eager.Train(6));
  EXPECT_EQ(ValuesOf(replayed.net()), ValuesOf(eager.net()));
  EXPECT_EQ(replayed.worker().state().runner->replaying(), replays);
  EXPECT_FALSE(eager.worker().state().runner->replaying());
  return notices.all;
}

TEST_P(ReplayTest, GivesTheBitsOfEagerSteps) {
  for (const Precision precision : {Precision::kFloat32, Precision::kTF32, Precision::kBF16}) {
    for (const int accumulate : {1, 3}) {
      const auto gpu = Open({.precision = precision, .deterministic = true});
      EXPECT_EQ(TrainBothWays(gpu, resnet, accumulate, true), Names{});
    }
  }
}

TEST_P(ReplayTest, StepsThatAreNeverAwaitedFollowTheCpu) {
  // Without Adam, which makes much of the rounding noise in a gradient that should be 0.
  const std::string settings = "updater { momentum: 0.9 learning_rate { base_lr: 0.01 } }";
  Trainer cpu(settings, resnet, Device::Open({.name = "cpu", .threads = 1}));
  Trainer gpu(settings, resnet, device());
  Performance performance(gpu.net());
  for (int step = 0; step < 10; ++step) gpu.worker().RunOneBatch(step, performance);
  EXPECT_NEAR(performance.last_loss(), cpu.Train(10).back(), 1e-5);
  EXPECT_EQ(performance.totals().samples, 120);
  EXPECT_TRUE(Near(ValuesOf(gpu.net()), ValuesOf(cpu.net())));
}

TEST_P(ReplayTest, AFrozenWeightThatIsAssignedToIsRoundedAgain) {
  const std::string layers = RandomInput(4, {8}) + R"(
      layer { type: kInnerProduct innerproduct_conf { num_output: 8 } }
      layer { name: "head" type: kInnerProduct frozen: true innerproduct_conf { num_output: 3 } }
      layer { type: kSoftmaxLoss })";
  for (const bool replay : {false, true}) {
    Trainer trainer(Settings(1, replay), layers, Open({.precision = Precision::kBF16}));
    trainer.Train(4);
    for (const Param* param : trainer.net().layer("head").GetParams())
      param->data().Assign(std::vector<float>(param->data().size()));
    EXPECT_NEAR(trainer.Train(1).front(), std::log(3), 1e-6) << replay;
  }
}

TEST_P(ReplayTest, AUsersLayerIsReplayedOnlyIfItSaysSo) {
  EXPECT_EQ(TrainBothWays(device(), NetWith("Promising0"), 1, true), Names{});
  const Names notices = TrainBothWays(device(), NetWith("Square"), 2, false);
  ASSERT_EQ(notices.size(), 1U);
  EXPECT_TRUE(Contains(notices[0], "layer \"mine\" is a Square, which is not marked replayable"));
}

TEST_P(ReplayTest, WhatCannotBeRecordedRunsEagerlyWithANotice) {
  int misdeed = 0;
  for (const char* what : {"a copy to the host", "a wait", "a copy from the host",
                           "making a tensor", "a copy to the host"}) {
    const Names notices =
        TrainBothWays(device(), NetWith(fmt::format("Promising{}", ++misdeed)), 1, false);
    ASSERT_EQ(notices.size(), 1U) << what;
    EXPECT_TRUE(Contains(notices[0], fmt::format("layer \"mine\": {} cannot be recorded", what)));
  }
}

TEST_P(ReplayTest, TemporariesAndADerivedGradientAreReplayed) {
  const std::string layer = ScriptedLayer::Describe(
      {.forward =
           [](ScriptedLayer& self) {
             self.kept =
                 Softmax(self.input() * Sigmoid(self.input()));  // So two passes' results overlap.
             Store(self.kept - Max(self.input(), 1), {self.output()});
           },
       .traits = {.replayable = true}});
  const std::string net =
      RandomInput(4, {5}) +
      "layer { type: kInnerProduct innerproduct_conf { num_output: 3 } } layer {" + layer +
      "} layer { type: kSoftmaxLoss }";
  for (const int accumulate : {1, 2})
    EXPECT_EQ(TrainBothWays(device(), net, accumulate, true), Names{});
}

TEST_P(SimulatedReplayTest, ALibraryThatSpoilsRecordingsCostsOnlySpeed) {
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "no_capture");
  EXPECT_EQ(TrainBothWays(device(), resnet, 1, false).size(), 1U);
}

TEST_P(SimulatedReplayTest, AWarmStepIsOneGraphAndNeverWaitsForItself) {
  Trainer trainer(Settings(1, true), resnet, device());
  Performance performance(trainer.net());
  for (int step = 0; step < 2; ++step) trainer.worker().RunOneBatch(step, performance);
  const double early_loss = performance.last_loss();
  const simulator::Counters before = SimulatorCounters();
  for (int step = 2; step < 4; ++step) trainer.worker().RunOneBatch(step, performance);
  EXPECT_EQ(performance.recent_loss(), early_loss) << "the host should be two steps ahead";
  for (int step = 4; step < 7; ++step) trainer.worker().RunOneBatch(step, performance);
  EXPECT_NE(performance.recent_loss(), early_loss);

  const simulator::Counters after = SimulatorCounters();
  EXPECT_EQ(after.graph_launches - before.graph_launches, 5);
  EXPECT_EQ(after.stream_waits, before.stream_waits);
  EXPECT_EQ(after.device_allocations, before.device_allocations);
  EXPECT_EQ(after.pinned_allocations, before.pinned_allocations);
  EXPECT_EQ(after.lt_matmuls + after.plain_gemms, before.lt_matmuls + before.plain_gemms);
  // These carry the labels, and the clocks of the net and of the updater.
  EXPECT_EQ(after.kernel_launches - before.kernel_launches, 5 * 3);
}

TEST_P(DivergenceTest, NamesTheStepAndLeavesTheParametersAsThatStepFoundThem) {
  // Only the sixth batch overflows, so the steps after it look healthy.
  Array samples{{20, 1}, RandomValues(20, "samples")};
  samples.values[10] = 3e38;
  const IdxData data(samples, Values(20, 1));
  const std::string layers = data.Input(2) + R"(
      layer { name: "a" type: kInnerProduct innerproduct_conf { num_output: 1 }
              param { init { type: kConstant value: 0.5 } } }
      layer { name: "b" type: kInnerProduct innerproduct_conf { num_output: 1 }
              param { init { type: kConstant value: 4 } } }
      layer { type: kEuclideanLoss })";
  const std::string settings = "train_steps: 9 updater { learning_rate { base_lr: 1e-3 } }";
  Trainer healthy(settings, layers, device());
  healthy.Train(5);
  Trainer trainer(settings, layers, device());
  EXPECT_TRUE(Refuses<Error>([&] { trainer.worker().Run(); },
                             "step 5: the loss is not finite, first in layer \"b\""));
  EXPECT_EQ(ValuesOf(trainer.net()), ValuesOf(healthy.net()));

  trainer.worker().state().Restore({.step = 6, .samples = 12});
  EXPECT_TRUE(trainer.worker().Run());
  EXPECT_NE(ValuesOf(trainer.net()), ValuesOf(healthy.net())) << "it should update again";

  const auto without_reading_the_loss = [&] {
    for (int step = 5; step < 8; ++step) {
      Performance dropped(healthy.net());
      healthy.worker().RunOneBatch(step, dropped);
    }
  };
  EXPECT_TRUE(Refuses<Error>(without_reading_the_loss, "step 5: the loss is not finite"));
}

}  // namespace
}  // namespace singa::test
