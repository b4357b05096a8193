// Attention as cudnn-frontend's graphs.

#include "backend/cuda/libraries/attention_library.h"

#ifndef SINGA_HAS_CUDNN_FRONTEND

std::unique_ptr<singa::cuda::AttentionKernels> singa::cuda::OfferedAttentionKernels(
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

enum Id : uint8_t {
  kQ = 1,
  kK,
  kV,
  kDq,
  kDk,
  kDv,
  kY,
  kDy,
  kStatistics,
  kQueryLengths,
  kKeyLengths
};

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

  /// Returns false if cuDNN has no engine for either pass.
  bool FindEngines(cudnnHandle_t handle, bool deterministic) {
    DescribeForward();
    if (!FindEngines(handle, forward_, deterministic)) return false;
    if (!spec_.backward) return true;
    DescribeBackward(deterministic);
    return FindEngines(handle, backward_, deterministic);
  }

  bool Compile() override { return Compile(forward_) && (!spec_.backward || Compile(backward_)); }
  size_t workspace_bytes() const override { return workspace_bytes_; }

  void Forward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Run(handle, forward_, at, workspace);
  }
  void Backward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Run(handle, backward_, at, workspace);
  }

 private:
  /// Sizes are always in the order batch, head, position, feature. The strides give the layout.
  Tensor_attributes& Describe(Tensor_attributes& tensor, Id id) const {
    const auto heads = [&](int64_t count, int64_t positions, int64_t pitch) -> Tensor_attributes& {
      return tensor.set_dim({spec_.batch, count, positions, spec_.head_size})
          .set_stride({positions * pitch, spec_.head_size, pitch, 1});
    };
    tensor.set_uid(id);
    switch (id) {
      case kQ:
      case kDq:
        return heads(spec_.heads, spec_.queries, spec_.query_pitch);
      case kY:
      case kDy:
        return heads(spec_.heads, spec_.queries, spec_.width());
      case kStatistics:
        return tensor.set_data_type(frontend::DataType_t::FLOAT)
            .set_dim({spec_.batch, spec_.heads, spec_.queries, 1})
            .set_stride({spec_.heads * spec_.queries, spec_.queries, 1, 1});
      case kQueryLengths:
      case kKeyLengths:
        return tensor.set_data_type(frontend::DataType_t::INT32)
            .set_dim({spec_.batch, 1, 1, 1})
            .set_stride({1, 1, 1, 1});
      default:
        return heads(spec_.key_heads, spec_.keys, spec_.key_pitch);
    }
  }

  std::shared_ptr<Tensor_attributes> Input(Graph& graph, Id id) const {
    Tensor_attributes tensor;
    return graph.tensor(Describe(tensor, id));
  }

  /// What both passes are told about the scale and the masks.
  template <typename Attributes>
  Attributes AttributesIn(Graph& graph) const {
    Attributes attributes;
    attributes.set_attn_scale(1 / std::sqrt(static_cast<float>(spec_.head_size)));
    if (spec_.queries_last) {
      attributes.set_causal_mask_bottom_right(spec_.causal);
    } else {
      attributes.set_causal_mask(spec_.causal);
    }
    if (spec_.window > 0) attributes.set_diagonal_band_left_bound(static_cast<int>(spec_.window));
    if (spec_.has_lengths) {
      attributes.set_padding_mask(true)
          .set_seq_len_q(Input(graph, kQueryLengths))
          .set_seq_len_kv(Input(graph, kKeyLengths));
    }
    return attributes;
  }

  void DescribeForward() {
    const auto [y, statistics] =
        forward_.sdpa(Input(forward_, kQ), Input(forward_, kK), Input(forward_, kV),
                      AttributesIn<frontend::graph::SDPA_attributes>(forward_).set_generate_stats(
                          spec_.backward));
    Describe(*y, kY).set_output(true);
    if (spec_.backward) Describe(*statistics, kStatistics).set_output(true);
  }

  void DescribeBackward(bool deterministic) {
    const auto input = [&](Id id) { return Input(backward_, id); };
    const auto [dq, dk, dv] = backward_.sdpa_backward(
        input(kQ), input(kK), input(kV), input(kY), input(kDy), input(kStatistics),
        AttributesIn<frontend::graph::SDPA_backward_attributes>(backward_)
            .set_deterministic_algorithm(deterministic));
    Describe(*dq, kDq).set_output(true);
    Describe(*dk, kDk).set_output(true);
    Describe(*dv, kDv).set_output(true);
  }

  static bool FindEngines(cudnnHandle_t handle, Graph& graph, bool deterministic) {
    if (graph.validate().is_bad() || graph.build_operation_graph(handle).is_bad() ||
        graph.create_execution_plans({frontend::HeurMode_t::A}).is_bad()) {
      return false;
    }
    if (deterministic) graph.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    return graph.check_support().is_good();
  }

  bool Compile(Graph& graph) {
    if (graph.build_plans().is_bad()) return false;
    workspace_bytes_ = std::max(workspace_bytes_, static_cast<size_t>(graph.get_workspace_size()));
    return true;
  }

  static void Run(cudnnHandle_t handle, const Graph& graph, const Addresses& at, void* workspace) {
    std::unordered_map<int64_t, void*> bindings = {{kQ, at.q},
                                                   {kK, at.k},
                                                   {kV, at.v},
                                                   {kY, at.y},
                                                   {kDq, at.dq},
                                                   {kDk, at.dk},
                                                   {kDv, at.dv},
                                                   {kDy, at.dy},
                                                   {kStatistics, at.statistics},
                                                   {kQueryLengths, at.query_lengths},
                                                   {kKeyLengths, at.key_lengths}};
    std::erase_if(bindings, [](const auto& binding) { return binding.second == nullptr; });
    frontend::error_t status = graph.execute(handle, bindings, workspace);
    if (status.is_bad()) Fail<Error>("cuDNN failed while attending: {}", status.get_message());
  }

  ops::AttentionSpec spec_;
  Graph forward_, backward_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<AttentionKernels> OfferedAttentionKernels(cudnnHandle_t handle,
                                                          const ops::AttentionSpec& spec,
                                                          bool deterministic) {
  auto kernels = std::make_unique<FrontendAttention>(spec);
  return kernels->FindEngines(handle, deterministic) ? std::move(kernels) : nullptr;
}

}  // namespace singa::cuda

#endif
