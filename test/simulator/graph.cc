// The runtime's graphs: from a capture to its replay.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

struct Graph {
  int device;
  std::vector<Capture::Node> nodes;
  /// Two legal orders, which take parallel branches opposite ways round. Launches alternate.
  std::array<std::vector<size_t>, 2> config;
  double microseconds = 0;
  bool collective = false;  ///< Whether any node may stall.
};

struct Executable {
  std::shared_ptr<const Graph> graph;
  size_t launches = 0;
};

using Graphs = Handles<cudaGraph_t, std::shared_ptr<const Graph>, cudaErrorInvalidValue>;
using Executables = Handles<cudaGraphExec_t, Executable, cudaErrorInvalidValue>;

/// The nodes that `tails` depend on, each after its own dependencies.
std::vector<size_t> Order(const std::vector<Capture::Node>& nodes, const std::vector<size_t>& tails,
                          bool reversed) {
  std::vector<size_t> order;
  std::vector<bool> seen(nodes.size());
  std::vector<std::pair<size_t, bool>> stack;  // A node, and whether its dependencies are placed.
  const auto push = [&](std::vector<size_t> next) {
    if (reversed) std::ranges::reverse(next);
    for (const size_t node : next) stack.emplace_back(node, false);
  };
  push(tails);
  while (!stack.empty()) {
    const auto [node, ready] = stack.back();
    stack.pop_back();
    if (ready) {
      order.push_back(node);
    } else if (!seen[node]) {
      seen[node] = true;
      stack.emplace_back(node, true);
      push(nodes[node].after);
    }
  }
  return order;
}

/// Runs the nodes after the first `done`, and returns false at one that stalls.
bool Replay(const Graph& graph, size_t launch, size_t& done) {
  for (; done < graph.nodes.size(); ++done) {
    const Work& work = graph.nodes[graph.config[launch % 2][done]].work;
    for (const Use& use : work.uses) {
      const Block* block = FindBlock(use.begin);
      Require(block != nullptr && block->serial == use.serial, cudaErrorIllegalAddress,
              "{} of {} was freed after the capture", use.what, work.name);
    }
    if (!work.resume) {
      work.run();
    } else if (!work.resume()) {
      return false;
    }
  }
  return true;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return Serve(__func__, [&] {
    Stream& stream = UsableStream(handle);
    Require(!stream.point.active(), cudaErrorIllegalState, "the stream is being captured already");
    stream.point = {BeginCapture(handle, mode)};
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* result) {
  return Serve(__func__, [&] {
    *result = nullptr;
    Stream& stream = FindStream(handle);
    Require(stream.point.active(), cudaErrorIllegalState, "the stream is not being captured");
    Capture& capture = *stream.point.capture;
    if (capture.origin != handle) {
      ForbidIn(stream.point, cudaErrorStreamCaptureUnmatched, "it began on another stream");
    }
    Require(capture.mode == cudaStreamCaptureModeRelaxed ||
                capture.thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
    capture.ended = true;
    Graph graph{stream.device(), std::exchange(capture.nodes, {})};
    if (capture.invalidated) Fail(cudaErrorStreamCaptureInvalidated);
    graph.config = {Order(graph.nodes, stream.point.tails, false),
                    Order(graph.nodes, stream.point.tails, true)};
    Require(graph.config[0].size() == graph.nodes.size(), cudaErrorStreamCaptureUnjoined,
            "a stream that was forked in the capture has not rejoined it");
    for (const auto& node : graph.nodes) {
      graph.microseconds += node.work.microseconds;
      graph.collective |= node.work.resume != nullptr;
    }
    *result = Global<Graphs>().Add(std::make_shared<const Graph>(std::move(graph)));
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* result, cudaGraph_t handle,
                                 unsigned long long flags) {
  return Serve(__func__, [&] {
    Require(flags == 0, cudaErrorInvalidValue, "the flags {:#x} are not modelled", flags);
    const auto& graph = Global<Graphs>().Get(handle, "graph");
    FailIfCrashed(graph->device);
    *result = Global<Executables>().Add({graph});
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream) {
  return Serve(__func__, [&] {
    Executable& executable = Global<Executables>().Get(handle, "executable graph");
    ForbidIn(UsableStream(stream).point, cudaErrorStreamCaptureUnsupported,
             "the stream is being captured");
    RequireCurrent(executable.graph->device, "graph");
    const auto replay = [frozen = executable, done = size_t{0}]() mutable {
      return Replay(*frozen.graph, frozen.launches, done);
    };
    Work work{.name = "a graph", .microseconds = executable.graph->microseconds};
    if (executable.graph->collective) {
      work.resume = replay;
    } else {
      work.run = replay;
    }
    Submit(stream, std::move(work));
    ++executable.launches;
    ++Count().graph_launches;
    Count().graph_nodes += std::ssize(executable.graph->nodes);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return Serve(__func__, [&] { Global<Graphs>().Remove(handle, "graph"); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return Serve(__func__, [&] { Global<Executables>().Remove(handle, "executable graph"); });
}

}  // extern "C"
}  // namespace singa::simulator
