#include "backend/cuda/libraries/attention_library.h"

#ifndef SINGA_HAS_CUDNN_FRONTEND

std::unique_ptr<singa::cuda::AttentionKernels> singa::cuda::FindAttentionKernels(
    cudnnHandle_t /*handle*/, const ops::AttentionSpec& /*spec*/, bool /*deterministic*/) {
  return nullptr;
}

#else

#include <cudnn_frontend.h>

#include <cmath>
#include <unordered_map>

#include "core/check.h"

namespace singa::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph, frontend::graph::Tensor_attributes;

/// The tensors' ids. The queries, keys and values follow each other, as they do in memory.
enum Id : uint8_t { kQ = 1, kK, kV, kDq, kDk, kDv, kY, kDy, kStatistics };

class FrontendAttention final : public AttentionKernels {
 public:
  explicit FrontendAttention(const ops::AttentionSpec& spec) : spec_(spec) {
    // An operation takes the types that its graph has when it is added.
    for (Graph* graph : {&forward_, &backward_}) {
      graph->set_io_data_type(frontend::DataType_t::BFLOAT16)
          .set_intermediate_data_type(frontend::DataType_t::FLOAT)
          .set_compute_data_type(frontend::DataType_t::FLOAT);
    }
  }

  /// Returns false if cuDNN refuses either pass.
  bool Build(cudnnHandle_t handle, bool deterministic) {
    DescribeForward();
    if (!Build(handle, forward_, deterministic)) return false;
    if (!spec_.backward) return true;
    DescribeBackward(deterministic);
    return Build(handle, backward_, deterministic);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void Forward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Run(handle, forward_, ForwardBindings(at), workspace);
  }

  void Backward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Bindings bindings = ForwardBindings(at);
    bindings[kDy] = at.dy;
    BindPacked(bindings, kDq, at.dpacked);
    Run(handle, backward_, std::move(bindings), workspace);
  }

 private:
  using Bindings = std::unordered_map<int64_t, void*>;

  float scale() const { return 1 / std::sqrt(static_cast<float>(spec_.head_size)); }

  /// Sizes are always in the order batch, head, position, feature. The strides give the layout.
  Tensor_attributes& Describe(Tensor_attributes& tensor, Id id) const {
    tensor.set_uid(id);
    if (id == kStatistics) {
      return tensor.set_data_type(frontend::DataType_t::FLOAT)
          .set_dim({spec_.batch, spec_.heads, spec_.length, 1})
          .set_stride({spec_.heads * spec_.length, spec_.length, 1, 1});
    }
    const int64_t pitch = (id == kY || id == kDy ? 1 : 3) * spec_.width();
    return tensor.set_dim({spec_.batch, spec_.heads, spec_.length, spec_.head_size})
        .set_stride({spec_.length * pitch, spec_.head_size, pitch, 1});
  }

  std::shared_ptr<Tensor_attributes> Input(Graph& graph, Id id) const {
    Tensor_attributes tensor;
    return graph.tensor(Describe(tensor, id));
  }

  void DescribeForward() {
    const auto [y, statistics] =
        forward_.sdpa(Input(forward_, kQ), Input(forward_, kK), Input(forward_, kV),
                      frontend::graph::SDPA_attributes()
                          .set_generate_stats(spec_.backward)
                          .set_causal_mask(spec_.causal)
                          .set_attn_scale(scale()));
    Describe(*y, kY).set_output(true);
    if (spec_.backward) Describe(*statistics, kStatistics).set_output(true);
  }

  void DescribeBackward(bool deterministic) {
    const auto input = [&](Id id) { return Input(backward_, id); };
    const auto [dq, dk, dv] = backward_.sdpa_backward(
        input(kQ), input(kK), input(kV), input(kY), input(kDy), input(kStatistics),
        frontend::graph::SDPA_backward_attributes()
            .set_deterministic_algorithm(deterministic)
            .set_causal_mask(spec_.causal)
            .set_attn_scale(scale()));
    Describe(*dq, kDq).set_output(true);
    Describe(*dk, kDk).set_output(true);
    Describe(*dv, kDv).set_output(true);
  }

  bool Build(cudnnHandle_t handle, Graph& graph, bool deterministic) {
    if (graph.validate().is_bad() || graph.build_operation_graph(handle).is_bad() ||
        graph.create_execution_plans({frontend::HeurMode_t::A}).is_bad()) {
      return false;
    }
    if (deterministic) graph.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    if (graph.check_support().is_bad() || graph.build_plans().is_bad()) return false;
    workspace_bytes_ = std::max(workspace_bytes_, static_cast<size_t>(graph.get_workspace_size()));
    return true;
  }

  void BindPacked(Bindings& bindings, Id first, void* packed) const {
    for (int part = 0; part < 3; ++part) {
      bindings[first + part] = static_cast<uint16_t*>(packed) + part * spec_.width();
    }
  }

  Bindings ForwardBindings(const Addresses& at) const {
    Bindings bindings = {{kY, at.y}};
    BindPacked(bindings, kQ, at.packed);
    if (spec_.backward) bindings[kStatistics] = at.statistics;
    return bindings;
  }

  static void Run(cudnnHandle_t handle, const Graph& graph, Bindings bindings, void* workspace) {
    frontend::error_t status = graph.execute(handle, bindings, workspace);
    if (status.is_bad()) Fail<Error>("cuDNN failed while attending: {}", status.get_message());
  }

  ops::AttentionSpec spec_;
  Graph forward_, backward_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<AttentionKernels> FindAttentionKernels(cudnnHandle_t handle,
                                                       const ops::AttentionSpec& spec,
                                                       bool deterministic) {
  auto kernels = std::make_unique<FrontendAttention>(spec);
  if (kernels->Build(handle, deterministic)) return kernels;
  cudaGetLastError();  // A refusal may leave one, which a later call would report.
  return nullptr;
}

}  // namespace singa::cuda

#endif
