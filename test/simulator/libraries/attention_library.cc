// Gives the back end a plain attention in double precision, in place of cuDNN's fused kernels. Like
// those, it rounds the weights and the scores' gradient to bfloat16 before it multiplies by them,
// and its backward pass trusts the output and the statistics of the forward pass.

#include "backend/cuda/libraries/attention_library.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/bfloat16.h"
#include "simulator/libraries/arithmetic.h"
#include "simulator/libraries/cudnn_handle.h"
#include "simulator/stream.h"
#include "singa/core/error.h"

namespace singa::simulator {
namespace {

constexpr size_t kWorkspaceBytes = 512;

double Rounded(double value) { return FromBFloat16(ToBFloat16(static_cast<float>(value))); }

/// One call. Its vectors are [batch, heads, length, head_size].
class Pass {
 public:
  Pass(const ops::AttentionSpec& spec, const cuda::AttentionKernels::Addresses& at)
      : spec_(spec), at_(at), scale_(1 / std::sqrt(static_cast<double>(spec.head_size))) {}

  std::vector<Use> Uses() const {
    const size_t bytes = spec_.batch * spec_.length * spec_.width() * sizeof(uint16_t);
    std::vector<Use> uses = {{"q, k and v", at_.packed, 3 * bytes}, {"y", at_.y, bytes}};
    if (spec_.backward) uses.push_back(Statistics().AsUse("the statistics"));
    if (at_.dy == nullptr) return uses;
    uses.push_back({"dy", at_.dy, bytes});
    uses.push_back({"dq, dk and dv", at_.dpacked, 3 * bytes});
    return uses;
  }

  void Forward() const {
    const auto [q, k, v] = Operands();
    std::vector<double> y(q.size());
    std::vector<double> statistics(queries());
    for (int64_t i = 0; i < queries(); ++i) {
      std::vector<double> scores;
      ForEachKey(i, [&](int64_t j) { scores.push_back(scale_ * Dot(q, i, k, j)); });
      const double top = std::ranges::max(scores);
      double sum = 0;
      for (const double score : scores) sum += std::exp(score - top);
      ForEachKey(i, [&](int64_t j) {
        AddRow(y, i, Rounded(std::exp(scores[j % spec_.length] - top)) / sum, v, j);
      });
      statistics[i] = top + std::log(sum);
    }
    Scatter(y, Heads(at_.y));
    if (spec_.backward) Scatter(statistics, Statistics());
  }

  void Backward() const {
    const auto [q, k, v] = Operands();
    const std::vector<float> y = Gather(Heads(at_.y));
    const std::vector<float> dy = Gather(Heads(at_.dy));
    const std::vector<float> statistics = Gather(Statistics());
    std::vector<std::vector<double>> gradients(3, std::vector<double>(q.size()));
    for (int64_t i = 0; i < queries(); ++i) {
      const double mean = Dot(dy, i, y, i);
      ForEachKey(i, [&](int64_t j) {
        const double weight = std::exp(scale_ * Dot(q, i, k, j) - statistics[i]);
        const double slope = Rounded(scale_ * weight * (Dot(dy, i, v, j) - mean));
        AddRow(gradients[0], i, slope, k, j);
        AddRow(gradients[1], j, slope, q, i);
        AddRow(gradients[2], j, Rounded(weight), dy, i);
      });
    }
    for (int part = 0; part < 3; ++part) Scatter(gradients[part], Heads(at_.dpacked, part, 3));
  }

 private:
  int64_t queries() const { return spec_.batch * spec_.heads * spec_.length; }

  Array Heads(void* data, int part = 0, int parts = 1) const {
    const int64_t pitch = parts * spec_.width();
    return {static_cast<uint16_t*>(data) + part * spec_.width(),
            true,
            {spec_.batch, spec_.heads, spec_.length, spec_.head_size},
            {spec_.length * pitch, spec_.head_size, pitch, 1}};
  }
  Array Statistics() const { return {at_.statistics, false, {1, 1, 1, queries()}, {0, 0, 0, 1}}; }
  std::array<std::vector<float>, 3> Operands() const {
    return {Gather(Heads(at_.packed, 0, 3)), Gather(Heads(at_.packed, 1, 3)),
            Gather(Heads(at_.packed, 2, 3))};
  }

  void ForEachKey(int64_t query, const auto& visit) const {
    const int64_t first = query / spec_.length * spec_.length;
    for (int64_t j = first; j < (spec_.causal ? query + 1 : first + spec_.length); ++j) visit(j);
  }
  double Dot(const std::vector<float>& a, int64_t i, const std::vector<float>& b, int64_t j) const {
    const float* const row = a.data() + i * spec_.head_size;
    return std::inner_product(row, row + spec_.head_size, b.data() + j * spec_.head_size, 0.0);
  }
  void AddRow(std::vector<double>& sums, int64_t i, double factor, const std::vector<float>& x,
              int64_t j) const {
    const int64_t size = spec_.head_size;
    for (int64_t d = 0; d < size; ++d) sums[i * size + d] += factor * x[j * size + d];
  }

  ops::AttentionSpec spec_;
  cuda::AttentionKernels::Addresses at_;
  double scale_;
};

class SimulatedAttention final : public cuda::AttentionKernels {
 public:
  explicit SimulatedAttention(const ops::AttentionSpec& spec) : spec_(spec) {}

  size_t workspace_bytes() const override { return kWorkspaceBytes; }
  void Forward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Run(handle, at, workspace, &Pass::Forward);
  }
  void Backward(cudnnHandle_t handle, const Addresses& at, void* workspace) const override {
    Run(handle, at, workspace, &Pass::Backward);
  }

 private:
  void Run(cudnnHandle_t handle, const Addresses& at, void* workspace,
           void (Pass::*direction)() const) const {
    const cudnnStatus_t status = ServeCudnn("cudnnBackendExecute", [&] {
      const Pass pass(spec_, at);
      Work work{.name = "attention", .uses = pass.Uses(), .run = [=] {
                  std::memset(workspace, kPoison, kWorkspaceBytes);
                  (pass.*direction)();
                }};
      work.uses.push_back({"the workspace", workspace, kWorkspaceBytes});
      if (SubmitForLibrary(UsableCudnn(handle).stream, std::move(work))) ++Count().attention_passes;
    });
    if (status != CUDNN_STATUS_SUCCESS) throw Error("cuDNN failed while attending");
  }

  ops::AttentionSpec spec_;
};

}  // namespace
}  // namespace singa::simulator

std::unique_ptr<singa::cuda::AttentionKernels> singa::cuda::FindAttentionKernels(
    cudnnHandle_t /*handle*/, const ops::AttentionSpec& spec, bool /*deterministic*/) {
  if (spec.head_size % 8 != 0 || spec.head_size > 256) return nullptr;
  return std::make_unique<simulator::SimulatedAttention>(spec);
}
