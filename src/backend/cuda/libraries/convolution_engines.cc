#include "backend/cuda/libraries/convolution_engines.h"

#include <algorithm>
#include <optional>

#include "backend/cuda/libraries/convolution_trial.h"
#include "core/check.h"
#include "core/text.h"

namespace singa::cuda {
namespace {

constexpr size_t kTimedCandidates = 8;

/// All layers share one workspace, so the greediest kernel sets its size.
size_t WorkspaceLimit(const ConvolutionProblem& problem) {
  if (problem.workspace_limit >= 0) return problem.workspace_limit;
  return (size_t{256} << 20) + 2 * (problem.bytes(0) + problem.bytes(1) + problem.bytes(2));
}

const char* NameOf(ConvolutionPass pass) {
  if (pass == ConvolutionPass::kForward) return "output";
  return pass == ConvolutionPass::kInputGradient ? "input's gradient" : "filters' gradient";
}

}  // namespace

ConvolutionEngines::ConvolutionEngines(const Context& context) : context_(context) {
  const Queue::Turn turn(*context_.queue);
  handle_ = MakeCudnnHandle();
}

const ConvolutionEngines::Engine& ConvolutionEngines::For(const ConvolutionProblem& problem) {
  const Queue::Turn turn(*context_.queue);
  if (const auto found = chosen_.find(problem); found != chosen_.end()) return found->second;
  Check(cudnnSetStream(handle_.get(), turn.LiveStream("making a plan")), "choosing a kernel");
  const Engine& engine = chosen_.emplace(problem, Choose(problem)).first->second;
  context_.pool->Trim();  // No net will ask for the blocks of a trial.
  return engine;
}

ConvolutionEngines::Engine ConvolutionEngines::Choose(const ConvolutionProblem& problem) {
  // Timing could choose differently in another run.
  const bool timed = context_.autotune && !context_.deterministic;
  std::optional<ConvolutionTrial> trial;
  if (timed || problem.adds) trial.emplace(context_, problem);

  std::optional<Engine> best;
  ConvolutionTrial::Cost least;
  size_t tried = 0;
  std::string refusal = "none that it offers is accurate enough";
  const auto consider = [&](const Engine& engine) {
    ConvolutionTrial::Cost cost;
    try {
      const Block workspace = trial ? Block(context_.pool, engine.workspace_bytes) : Block();
      const auto run = [&](const auto& addresses) { Run(engine, addresses, workspace.get()); };
      Require<Error>(!problem.adds || trial->Adds(run), "it overwrites where it should add");
      if (timed) cost = trial->Time(run);
    } catch (const Error& error) {
      context_.queue->Synchronize();  // A kernel may refuse to run. This throws if it did worse.
      refusal = error.what();
      return true;
    }
    if (!best || cost < least) {
      best = engine;
      least = cost;
    }
    return timed && ++tried < kTimedCandidates;
  };
  ForEachEngine(problem, CUDNN_HEUR_MODE_A, refusal, consider);
  if (!best) ForEachEngine(problem, CUDNN_HEUR_MODE_FALLBACK, refusal, consider);
  if (best) return *best;
  Fail<Error>("cuDNN has no {}kernel for the {} of convolving {} with filters {}: {}",
              context_.deterministic ? "deterministic " : "", NameOf(problem.pass),
              problem.shape(0), problem.shape(1), refusal);
}

bool ConvolutionEngines::IsAcceptable(const Descriptor& configuration, DType dtype) const {
  const bool exact = dtype == DType::kFloat32 && context_.precision == Precision::kFloat32;
  const auto objects = [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return true;
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:  // For float32, that means TF32.
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
        return exact;
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return context_.deterministic;
      default:
        return false;
    }
  };
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  return std::ranges::none_of(engine.Get<cudnnBackendNumericalNote_t>(
                                  CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                  CUDNN_NUMERICAL_NOTE_TYPE_COUNT),
                              objects);
}

void ConvolutionEngines::ForEachEngine(const ConvolutionProblem& problem,
                                       cudnnBackendHeurMode_t mode, std::string& refusal,
                                       const std::function<bool(const Engine&)>& visit) const {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, DescribeGraph(handle_.get(), problem))
      .SetOne(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.TryFinalize(refusal)) return;
  for (const Descriptor& configuration :
       heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                           heuristics.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
    if (!IsAcceptable(configuration, problem.dtype)) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .SetOne(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
    if (!plan.TryFinalize(refusal)) continue;
    const auto workspace = static_cast<size_t>(
        plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0));
    if (workspace > WorkspaceLimit(problem)) {
      refusal = fmt::format("it wants a workspace of {}", FormatBytes(workspace));
    } else if (!visit({plan, workspace})) {
      return;
    }
  }
}

void ConvolutionEngines::Run(const Engine& engine, const ConvolutionProblem::Addresses& addresses,
                             void* workspace) {
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ConvolutionProblem::kIds)
      .Set<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .SetOne(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .Finalize();
  const Queue::Turn turn(*context_.queue);
  Check(cudnnSetStream(handle_.get(), turn.stream()), "convolving");
  Check(cudnnBackendExecute(handle_.get(), engine.plan.get(), arguments.get()), "convolving");
}

}  // namespace singa::cuda
