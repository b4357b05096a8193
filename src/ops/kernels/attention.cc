#include "ops/kernels/attention.h"

#include <algorithm>

#include "core/tensor_access.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

constexpr int64_t kQueriesAtOnce = 128;

Tensor Transposed(const Tensor& matrices) { return matrices.Transpose(2, 3); }

/// c = a b for each head, where a head of `b` may serve a run of those of the others.
void MultiplyByShared(const Tensor& a, const Tensor& b, const Tensor& c) {
  const int64_t shared = b.shape()[1];
  const int64_t group = a.shape()[1] / shared;
  if (group == 1) {
    BatchedMatMul(a, b, {c});
    return;
  }
  for (int64_t sample = 0; sample < a.shape()[0]; ++sample) {
    const auto grouped = [&](const Tensor& x, bool repeats) {
      const Strides& apart = x.strides();
      return TensorAccess::View(
          x, {shared, group, x.shape()[2], x.shape()[3]},
          {repeats ? apart[1] : group * apart[1], repeats ? 0 : apart[1], apart[2], apart[3]},
          sample * apart[0]);
    };
    BatchedMatMul(grouped(a, false), grouped(b, true), {grouped(c, false)});
  }
}

/// The same where a head of `c` gets the sum over a run of those of the others.
void MultiplyIntoShared(const Tensor& a, const Tensor& b, Sink c) {
  const int64_t shared = c.tensor.shape()[1];
  const int64_t group = a.shape()[1] / shared;
  for (int64_t member = 0; member < group; ++member, c.write = Write::kAdd) {
    const auto members = [&](const Tensor& x) {
      const Strides& apart = x.strides();
      return TensorAccess::View(x, {x.shape()[0], shared, x.shape()[2], x.shape()[3]},
                                {apart[0], group * apart[1], apart[2], apart[3]},
                                member * apart[1]);
    };
    BatchedMatMul(members(a), members(b), c);
  }
}

/// Some consecutive queries, and the keys that they can see.
class Block {
 public:
  Block(const Attention& attention, const Attention::Operands& x, int64_t begin)
      : attention_(attention),
        x_(x),
        begin_(begin),
        end_(std::min(begin + kQueriesAtOnce, x.queries.shape()[1])),
        length_(x.keys.shape()[1]),
        earlier_(length_ - x.queries.shape()[1]),
        keys_(attention.causal ? earlier_ + end_ : length_) {}

  /// Its part of a tensor like the queries or like the keys, as [batch, heads, positions, size].
  Tensor Queries(const Tensor& x) const { return Heads(x.Slice(1, begin_, end_)); }
  Tensor Keys(const Tensor& x) const { return Heads(x.Slice(1, 0, keys_)); }

  /// Room for a value per query and key. `index` is 0 or 1.
  Tensor Pairs(const Tensor& scratch, int64_t index) const {
    const Shape shape{x_.queries.shape()[0], attention_.heads, end_ - begin_, keys_};
    return scratch.Carve(index * shape.elements() * sizeof(float), shape);
  }

  /// See AttentionRows.
  void Weigh(const Tensor& weights, const Tensor& slopes) const {
    const Tensor queries = Queries(x_.queries);
    MultiplyByShared(queries, Transposed(Keys(x_.keys)), weights);
    const Shape all{queries.shape()[0], attention_.heads, x_.queries.shape()[1], length_};
    const Tensor bias = attention_.bias.defined()
                            ? attention_.bias.Broadcast(all).Slice(2, begin_, end_)
                            : Tensor();
    BackendOf(weights).RunRows({AttentionRows{
        .rows = weights.size() / keys_,
        .width = static_cast<int>(keys_),
        .heads = static_cast<int>(attention_.heads),
        .queries = static_cast<int>(end_ - begin_),
        .heads_before = static_cast<int>(attention_.heads_before),
        .all_heads =
            static_cast<int>(attention_.heads_before + attention_.heads + attention_.heads_after),
        .first_query = earlier_ + begin_,
        .lengths = FloatsOf(attention_.lengths),
        .length = attention_.padded_length > 0 ? attention_.padded_length : length_,
        .first_sample = attention_.first_sample,
        .causal = attention_.causal,
        .window = attention_.window,
        .scale = 1 / std::sqrt(static_cast<float>(queries.shape()[3])),
        .dropout = attention_.dropout,
        .padding = attention_.padding,
        .noise = attention_.noise,
        .scores = weights.device_data(),
        .slopes = FloatsOf(slopes),
        .bias = FloatsOf(bias),
        .bias_sample_stride = bias.strides()[0],
        .bias_head_stride = bias.strides()[1],
        .bias_query_stride = bias.strides()[2]}});
  }

 private:
  Tensor Heads(const Tensor& x) const {
    const int64_t size = x_.queries.shape()[2] / attention_.heads;
    return TensorAccess::View(x, {x.shape()[0], x.shape()[2] / size, x.shape()[1], size},
                              {x.strides()[0], size, x.strides()[1], 1}, 0);
  }

  const Attention& attention_;
  const Attention::Operands& x_;
  int64_t begin_, end_, length_, earlier_, keys_;
};

}  // namespace

int64_t Attention::ScratchSize(int64_t batch, int64_t queries, int64_t keys) const {
  return Shape{batch, heads, std::min(queries, kQueriesAtOnce), keys}.elements();
}

void Attention::Forward(const Operands& x, const Tensor& y, const Tensor& scratch) const {
  RequireShape("attention's output", y, x.queries.shape());
  for (int64_t begin = 0; begin < y.shape()[1]; begin += kQueriesAtOnce) {
    const Block block(*this, x, begin);
    const Tensor weights = block.Pairs(scratch, 0);
    block.Weigh(weights, {});
    MultiplyByShared(weights, block.Keys(x.values), block.Queries(y));
  }
}

void Attention::Backward(const Operands& x, const Tensor& dy, const Operands& dx,
                         const Tensor& scratch) const {
  RequireShape("attention's output gradient", dy, x.queries.shape());
  // The last block sees all the keys, so it can overwrite their gradients.
  Write write = Write::kOverwrite;
  for (int64_t begin = (dy.shape()[1] - 1) / kQueriesAtOnce * kQueriesAtOnce; begin >= 0;
       begin -= kQueriesAtOnce) {
    const Block block(*this, x, begin);
    const Tensor weights = block.Pairs(scratch, 0);
    const Tensor slopes = block.Pairs(scratch, 1);
    MultiplyByShared(block.Queries(dy), Transposed(block.Keys(x.values)), slopes);
    block.Weigh(weights, slopes);
    MultiplyIntoShared(Transposed(weights), block.Queries(dy), {block.Keys(dx.values), write});
    MultiplyIntoShared(Transposed(slopes), block.Queries(x.queries), {block.Keys(dx.keys), write});
    MultiplyByShared(slopes, block.Keys(x.keys), block.Queries(dx.queries));
    write = Write::kAdd;
  }
}

std::unique_ptr<AttentionPlan> AttentionPlan::Make(Device& device, const AttentionSpec& spec) {
  std::unique_ptr<AttentionPlan> plan = device.backend().PlanAttention(spec);
  return plan ? Counted(std::move(plan)) : nullptr;
}

}  // namespace singa::ops
