// The CPU back end inside a program with its own ideas about threads and arithmetic.

#include <sys/wait.h>
#include <unistd.h>

#include <limits>
#include <set>
#include <thread>

#include "net/harness.h"
#include "singa/ops/ops.h"
#include "support/files.h"

namespace singa::test {
namespace {

/// Large enough for oneDNN and our own kernels to use every thread.
Trainer MakeTrainer() {
  return {"train_steps: 80 updater { learning_rate { base_lr: 0.001 } }",
          RandomInput(8, {3, 48, 48}) + R"(
      layer { type: kConvolution convolution_conf { num_filters: 24 stride: 2 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { type: kSoftmaxLoss })",
          Device::Open({.name = "cpu", .threads = 3})};
}

TEST(CpuGuestTest, TrainingInsideAParallelRegionGivesTheSameBits) {
  Values inside;
#pragma omp parallel num_threads(2)
#pragma omp single
  inside = MakeTrainer().Train(3);
  EXPECT_EQ(inside, MakeTrainer().Train(3));
}

#ifndef __SANITIZE_THREAD__  // It cannot start a thread after such a fork.
TEST(CpuGuestTest, AChildAfterForkTrainsOnAsItsParentDoes) {
  const Values expected = MakeTrainer().Train(80);
  Trainer trainer = MakeTrainer();
  trainer.Train(1);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    // Far enough to use up the batches that the parent had read ahead.
    _exit(trainer.Train(79).back() == expected.back() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(trainer.Train(79).back(), expected.back());
}
#endif

// OpenMP's threads would spin for milliseconds after each kernel.
TEST(CpuGuestTest, OnlyTheThreadsOfOurOwnPoolAreStarted) {
  const auto ids = [] {
    const Strings names = NamesIn("/proc/self/task");
    return std::set(names.begin(), names.end());
  };
  std::thread([&] {
    const std::set<std::string> before = ids();
    Trainer trainer = MakeTrainer();
    trainer.Train(2);
    std::set<std::string> started = ids();
    std::erase_if(started, [&](const std::string& id) { return before.contains(id); });
    EXPECT_EQ(started.size(), 3U) << "two helpers and the loader";
  }).join();
}

#ifdef __x86_64__
TEST(CpuGuestTest, KernelsFlushSubnormalsAndTheHostDoesNot) {
  const auto device = Device::Open({.name = "cpu"});
  const volatile float least = std::numeric_limits<float>::min();
  EXPECT_EQ(Multiply(Full({1}, least, device), Full({1}, 0.5F, device)).ToVector()[0], 0);
  EXPECT_GT(least * 0.5F, 0);
}
#endif

}  // namespace
}  // namespace singa::test
