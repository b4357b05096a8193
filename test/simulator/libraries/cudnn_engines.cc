#include "simulator/libraries/cudnn_engines.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "simulator/api.h"
#include "simulator/knobs.h"

namespace singa::simulator {
namespace {

constexpr std::array<Engine, 7> kEngines = {{
    {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP, kFloatMantissa, 40, 0},
    {std::nullopt, kFloatMantissa, 60, 3},
    {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, kTf32Mantissa, 30, 1},
    {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, kTf32Mantissa, 20, 4},
    {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 2, 10, 2},
    {.mantissa_bits = kFloatMantissa, .microseconds = 10, .workspace_factor = 0, .builds = false},
    {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, kFloatMantissa, 90, 5},
}};

/// Moves each value by about a unit in the last place, or not, differently every time.
void Disturb(std::vector<double>& values, bool bf16) {
  static std::minstd_rand random(std::random_device{}());
  std::uniform_int_distribution<int> steps(-1, 1);
  for (double& value : values) value *= 1 + steps(random) * (bf16 ? 0x1p-8 : 0x1p-23);
}

}  // namespace

int64_t Engine::WorkspaceBytes(const Convolution& problem) const {
  return workspace_factor * std::min<int64_t>(problem.result().count(), 16384);
}

Work Engine::Prepare(const Convolution& problem, void* workspace) const {
  const bool racy = note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  if (InjectedFault() == Fault::kRefusedConvolution) Fail(CUDNN_STATUS_EXECUTION_FAILED);
  const bool overwrites =
      note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && InjectedFault() == Fault::kIgnoredBeta;
  const Use scratch{"the workspace", workspace, static_cast<size_t>(WorkspaceBytes(problem))};
  Work work{.name = "a convolution",
            .uses = {problem.x.AsUse("x"), problem.w.AsUse("w"), problem.y.AsUse("y")},
            .microseconds = racy && InjectedFault() == Fault::kRacyEngines ? 5.0 : microseconds};
  if (scratch.bytes != 0) {
    Require(workspace != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER,
            "the plan needs a workspace of {} bytes", scratch.bytes);
    Require(IsAligned(workspace, 16), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
            "the workspace is not aligned to 16 bytes");
    for (const Use& use : work.uses) {
      Require(!Overlap(use, scratch), CUDNN_STATUS_BAD_PARAM, "{} overlaps the workspace",
              use.what);
    }
    work.uses.push_back(scratch);
  }
  work.run = [problem, racy, overwrites, workspace, bytes = scratch.bytes, bits = mantissa_bits] {
    if (InjectedFault() == Fault::kCrashConvolution) Fail(cudaErrorIllegalAddress);
    if (bytes != 0) std::memset(workspace, kPoison, bytes);
    std::vector<double> sums = problem.Sums(bits);
    if (racy) Disturb(sums, problem.result().bf16);
    Blend(sums, problem.alpha, overwrites ? 0 : problem.beta, problem.result());
    Scatter(sums, problem.result());
  };
  return work;
}

const Engine& FindEngine(int64_t index) {
  Require(index >= 0 && index < std::ssize(kEngines), CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND,
          "there is no engine {}", index);
  return kEngines[index];
}

std::vector<int64_t> SuggestEngines(cudnnBackendHeurMode_t mode) {
  const bool racy_first = InjectedFault() == Fault::kRacyEngines;
  if (mode == CUDNN_HEUR_MODE_FALLBACK) {
    return racy_first ? std::vector<int64_t>{6, 0} : std::vector<int64_t>{0, 6};
  }
  return racy_first ? std::vector<int64_t>{6, 5, 4, 2, 3, 1, 0}
                    : std::vector<int64_t>{5, 4, 2, 3, 1, 0};
}

}  // namespace singa::simulator
