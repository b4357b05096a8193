// Gives the back end a plain attention in double precision, in place of cuDNN's fused kernels. Like
// those, it rounds the weights and the scores' gradient to bfloat16 before it multiplies by them,
// and its backward pass trusts the output and the statistics of the forward pass. Beyond a
// sample's lengths its results are NaN, and a key or value there that is not finite spoils them
// all.

#include "backend/cuda/libraries/attention_library.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/bfloat16.h"
#include "simulator/knobs.h"
#include "simulator/libraries/arithmetic.h"
#include "simulator/libraries/cudnn_handle.h"
#include "simulator/stream.h"
#include "singa/core/error.h"

namespace singa::simulator {
namespace {

constexpr size_t kWorkspaceBytes = 512;

double Rounded(double value) { return FromBFloat16(ToBFloat16(static_cast<float>(value))); }

/// One call. Its vectors are [batch, heads, positions, head_size].
class Pass {
 public:
  Pass(const ops::AttentionSpec& spec, const cuda::AttentionKernels::Addresses& at)
      : spec_(spec), at_(at), scale_(1 / std::sqrt(static_cast<double>(spec.head_size))) {}

  std::vector<Use> Uses() const {
    std::vector<Use> uses = {Queries(at_.q).AsUse("q"), Keys(at_.k).AsUse("k"),
                             Keys(at_.v).AsUse("v"), Outputs(at_.y).AsUse("y")};
    if (spec_.backward) uses.push_back(Statistics().AsUse("the statistics"));
    if (spec_.has_lengths) {
      for (void* const lengths : {at_.query_lengths, at_.key_lengths})
        uses.push_back({"the lengths", lengths, spec_.batch * sizeof(int32_t)});
    }
    if (at_.dy == nullptr) return uses;
    uses.insert(uses.end(), {Outputs(at_.dy).AsUse("dy"), Queries(at_.dq).AsUse("dq"),
                             Keys(at_.dk).AsUse("dk"), Keys(at_.dv).AsUse("dv")});
    return uses;
  }

  void Forward() const {
    const auto [q, k, v] = Operands();
    std::vector<double> y = ResultFor(spec_.heads, spec_.queries, at_.query_lengths);
    std::vector<double> statistics(queries(), NAN);
    ForEachQuery([&, &q = q, &k = k, &v = v](int64_t i, int64_t first, int64_t end) {
      std::vector<double> scores;
      for (int64_t j = first; j < end; ++j) scores.push_back(scale_ * Dot(q, i, k, j));
      const double top = std::ranges::max(scores);
      double sum = 0;
      for (const double score : scores) sum += std::exp(score - top);
      for (int64_t j = first; j < end; ++j)
        AddRow(y, i, Rounded(std::exp(scores[j - first] - top)) / sum, v, j);
      statistics[i] = top + std::log(sum);
    });
    if (!IsFinite(k) || !IsFinite(v)) std::ranges::fill(y, NAN);
    Scatter(y, Outputs(at_.y));
    if (spec_.backward) Scatter(statistics, Statistics());
  }

  void Backward() const {
    const auto [q, k, v] = Operands();
    const std::vector<float> y = Gather(Outputs(at_.y));
    const std::vector<float> dy = Gather(Outputs(at_.dy));
    const std::vector<float> statistics = Gather(Statistics());
    std::vector<double> dq = ResultFor(spec_.heads, spec_.queries, at_.query_lengths);
    std::vector<double> dk = ResultFor(spec_.key_heads, spec_.keys, at_.key_lengths);
    std::vector<double> dv = dk;
    ForEachQuery([&, &q = q, &k = k, &v = v](int64_t i, int64_t first, int64_t end) {
      const double mean = Dot(dy, i, y, i);
      for (int64_t j = first; j < end; ++j) {
        const double weight = std::exp(scale_ * Dot(q, i, k, j) - statistics[i]);
        const double slope = Rounded(scale_ * weight * (Dot(dy, i, v, j) - mean));
        AddRow(dq, i, slope, k, j);
        AddRow(dk, j, slope, q, i);
        AddRow(dv, j, Rounded(weight), dy, i);
      }
    });
    if (!IsFinite(q) || !IsFinite(y) || !IsFinite(dy)) std::ranges::fill(dk, NAN);
    Scatter(dq, Queries(at_.dq));
    Scatter(dk, Keys(at_.dk));
    Scatter(dv, Keys(at_.dv));
  }

 private:
  int64_t queries() const { return spec_.batch * spec_.heads * spec_.queries; }

  Array Heads(void* data, int64_t heads, int64_t positions, int64_t pitch) const {
    return {data,
            true,
            {spec_.batch, heads, positions, spec_.head_size},
            {positions * pitch, spec_.head_size, pitch, 1}};
  }
  Array Queries(void* data) const {
    return Heads(data, spec_.heads, spec_.queries, spec_.query_pitch);
  }
  Array Keys(void* data) const { return Heads(data, spec_.key_heads, spec_.keys, spec_.key_pitch); }
  Array Outputs(void* data) const { return Heads(data, spec_.heads, spec_.queries, spec_.width()); }
  Array Statistics() const { return {at_.statistics, false, {1, 1, 1, queries()}, {0, 0, 0, 1}}; }
  std::array<std::vector<float>, 3> Operands() const {
    return {Gather(Queries(at_.q)), Gather(Keys(at_.k)), Gather(Keys(at_.v))};
  }

  static bool IsFinite(const std::vector<float>& x) {
    return std::ranges::all_of(x, [](float value) { return std::isfinite(value); });
  }

  int64_t LengthOf(const void* lengths, int64_t sample, int64_t most) const {
    const int64_t length = spec_.has_lengths ? static_cast<const int32_t*>(lengths)[sample] : most;
    Require(length >= 1 && length <= most, cudaErrorIllegalAddress,
            "sample {} has the length {}, outside 1 to {}", sample, length, most);
    return length;
  }

  /// Zeros within the lengths.
  std::vector<double> ResultFor(int64_t heads, int64_t positions, const void* lengths) const {
    std::vector<double> result(spec_.batch * heads * positions * spec_.head_size, NAN);
    for (int64_t head = 0; head < spec_.batch * heads; ++head) {
      std::fill_n(result.begin() + head * positions * spec_.head_size,
                  LengthOf(lengths, head / heads, positions) * spec_.head_size, 0);
    }
    return result;
  }

  /// Calls `visit(query, its first key, the end of its keys)`, which count over all the heads.
  void ForEachQuery(const auto& visit) const {
    for (int64_t head = 0; head < spec_.batch * spec_.heads; ++head) {
      const int64_t count = LengthOf(at_.query_lengths, head / spec_.heads, spec_.queries);
      const int64_t keys = LengthOf(at_.key_lengths, head / spec_.heads, spec_.keys);
      const int64_t base = head / (spec_.heads / spec_.key_heads) * spec_.keys;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t own = i + (spec_.queries_last ? keys - count : 0);
        const int64_t first = spec_.window > 0 ? std::max<int64_t>(0, own + 1 - spec_.window) : 0;
        const int64_t end = spec_.causal ? std::min(own + 1, keys) : keys;
        Require(first < end, cudaErrorIllegalAddress, "query {} sees no key", i);
        visit(head * spec_.queries + i, base + first, base + end);
      }
    }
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

  bool Compile() override { return true; }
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
  if (simulator::Capability() < 80 || spec.head_size % 8 != 0 || spec.head_size > 256)
    return nullptr;
  return std::make_unique<simulator::SimulatedAttention>(spec);
}
