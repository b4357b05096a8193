#include "backend/cuda/convolution_engines.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace singa::cuda {
namespace {

constexpr size_t kTimedCandidates = 8;

/// All layers share one workspace, so the greediest kernel sets its size.
size_t WorkspaceLimit(const ConvolutionProblem& problem) {
  return (size_t{256} << 20) + 2 * (problem.bytes(0) + problem.bytes(1) + problem.bytes(2));
}

const char* NameOf(ConvolutionPass pass) {
  if (pass == ConvolutionPass::kForward) return "output";
  return pass == ConvolutionPass::kInputGradient ? "input's gradient" : "filters' gradient";
}

/// The milliseconds that a few runs of `work` take on the GPU.
float Time(Queue& queue, const std::function<void()>& work) {
  const auto repeat = [&] {
    for (int run = 0; run < 3; ++run) work();
  };
  work();  // The first run loads the kernel.
  // A small kernel is over before the host has queued the next, so only a replay shows its time.
  Graph graph;
  try {
    graph = queue.Record(repeat);
    queue.Replay(graph);
  } catch (const Error&) {
    graph = nullptr;
  }
  const auto check = [](cudaError_t status) { Check(status, "timing a convolution"); };
  const Queue::Turn turn(queue);
  const Event start = MakeEvent(true);
  const Event end = MakeEvent(true);
  check(cudaEventRecord(start.get(), turn.stream()));
  if (graph) {
    queue.Replay(graph);
  } else {
    repeat();
  }
  check(cudaEventRecord(end.get(), turn.stream()));
  check(cudaEventSynchronize(end.get()));
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()));
  return milliseconds;
}

}  // namespace

ConvolutionEngines::ConvolutionEngines(const Context& context) : context_(context) {
  const Queue::Turn turn(*context_.queue);
  cudnnHandle_t handle = nullptr;
  Check(cudnnCreate(&handle), "starting");
  handle_.reset(handle);
}

const ConvolutionEngines::Engine& ConvolutionEngines::For(const ConvolutionProblem& problem) {
  const Queue::Turn turn(*context_.queue);
  if (const auto found = chosen_.find(problem); found != chosen_.end()) return found->second;
  Check(cudnnSetStream(handle_.get(), turn.LiveStream("making a plan")), "choosing a kernel");
  // Timing could choose differently in another run.
  const bool timed = context_.autotune && !context_.deterministic;
  const std::vector<Engine> candidates = Candidates(problem, timed ? kTimedCandidates : 1);
  Require(!candidates.empty(), "cuDNN has no {}kernel for the {} of convolving {} with filters {}",
          context_.deterministic ? "deterministic " : "", NameOf(problem.pass), problem.shape(0),
          problem.shape(1));
  const size_t choice = candidates.size() > 1 ? Fastest(problem, candidates) : 0;
  return chosen_.emplace(problem, candidates[choice]).first->second;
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

std::vector<ConvolutionEngines::Engine> ConvolutionEngines::Candidates(
    const ConvolutionProblem& problem, size_t most) const {
  const Descriptor graph = DescribeGraph(handle_.get(), problem);
  std::vector<Engine> candidates;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .SetOne(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristics.TryFinalize()) continue;
    for (const Descriptor& configuration :
         heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             heuristics.CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
      if (!IsAcceptable(configuration, problem.dtype)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
          .SetOne(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
      if (!plan.TryFinalize()) continue;
      const auto workspace = static_cast<size_t>(
          plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0));
      if (workspace <= WorkspaceLimit(problem)) candidates.push_back({plan, workspace});
      if (candidates.size() == most) return candidates;
    }
    if (!candidates.empty()) break;
  }
  return candidates;
}

size_t ConvolutionEngines::Fastest(const ConvolutionProblem& problem,
                                   const std::vector<Engine>& candidates) {
  Queue& queue = *context_.queue;
  std::array<size_t, 4> offsets{};  // Of the three tensors, and of the workspace.
  for (size_t i = 0; i < 3; ++i) offsets[i + 1] = offsets[i] + AlignUp(problem.bytes(i));
  const size_t workspace =
      std::ranges::max(candidates, {}, &Engine::workspace_bytes).workspace_bytes;
  Block memory;
  try {
    memory = Block(context_.pool, offsets[3] + workspace);
  } catch (const OutOfMemoryError&) {
    return 0;
  }
  auto* const base = static_cast<std::byte*>(memory.get());
  Check(cudaMemsetAsync(base, 0, offsets[3], Queue::Turn(queue).stream()), "timing a convolution");

  std::vector<float> times;
  for (const Engine& engine : candidates) {
    try {
      times.push_back(Time(queue, [&] {
        Run(engine, {base, base + offsets[1], base + offsets[2]}, base + offsets[3]);
      }));
    } catch (const Error&) {
      queue.Synchronize();  // A kernel may refuse to run. This throws if it was worse than that.
      times.push_back(INFINITY);
    }
  }
  memory = {};
  context_.pool->Trim();  // No net will ask for a block of that size.
  return std::ranges::min_element(times) - times.begin();
}

void ConvolutionEngines::Run(const Engine& engine, const Addresses& addresses, void* workspace) {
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
