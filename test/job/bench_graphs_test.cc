// What is exact about the speed and the memory of the benchmark's jobs. After a change that is
// meant, SINGA_RECORD=1 has this test write its records anew.

#include <fmt/format.h>

#include <cstdlib>
#include <set>

#include "backend/cpu/instruction_set.h"
#include "config/open_device.h"
#include "net/layer_state.h"
#include "run/training.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

/// The scratch is left out of the arena, as its size is for oneDNN to choose.
std::string DescribeGraphOf(const fs::path& file) {
  const Job job = Job::FromFile(file);
  NetSetup setup = NetSetupOf(job.proto(), NetPhase::kTrain);
  setup.device = OpenDryRunDevice(job.proto(), {.threads = 2});
  const std::shared_ptr<NeuralNet> net = BuildNet(job.proto(), setup);
  std::map<std::string_view, int> counts;
  size_t scratch = 0;
  std::string kernels;
  for (const Layer* layer : net->layers()) {
    for (const auto& node : layer->state().subgraph->nodes) {
      ++counts[node->op->traits().name];
      scratch = std::max(scratch, node->memory.scratch_bytes);
      if (!node->op->kernels().empty())
        kernels += fmt::format("  {}: {}\n", layer->name(), node->op->kernels());
    }
  }
  std::string text =
      fmt::format("{}: {} bytes;", file.stem().string(), net->arena_bytes() - AlignUp(scratch));
  for (const auto& [op, count] : counts) text += fmt::format(" {} {}", count, op);
  return text + "\n" + kernels;
}

TEST(BenchGraphs, HaveTheirRecordedArenasNodesAndKernels) {
  const cpu::InstructionSet set = cpu::BestInstructionSet();
  if (set == cpu::InstructionSet::kBaseline) GTEST_SKIP() << "there is no record without AVX2";
  const fs::path root = SINGA_SOURCE_DIR;
  std::string found;
  for (const fs::path& job : std::set<fs::path>(fs::directory_iterator(root / "bench/jobs"), {}))
    found += DescribeGraphOf(job);
  const fs::path record =
      root / "test/fixtures" /
      (set == cpu::InstructionSet::kAvx2 ? "bench_graphs_avx2.txt" : "bench_graphs_avx512.txt");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread is running.
  if (std::getenv("SINGA_RECORD") != nullptr) WriteFile(record, found);
  EXPECT_EQ(found, ReadFile(record));
}

}  // namespace
}  // namespace singa::test
