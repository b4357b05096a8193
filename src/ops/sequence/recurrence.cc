#include "ops/sequence/recurrence.h"

#include <array>

#include "ops/apply.h"
#include "ops/kernels/recurrence.h"
#include "ops/kernels/sampling.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

/// Its inputs are x, the weights, any marks of padding, and any carried states. Inside, sequences
/// lie as [positions, batch, features].
class RecurrenceOp final : public Op {
 public:
  RecurrenceOp(RecurrenceOptions options, size_t weights, int64_t hidden, LayerScope& layer,
               const Shape& x)
      : options_(std::move(options)),
        weights_(weights),
        batch_(x[0]),
        length_(x[1]),
        features_(x[2]),
        hidden_(hidden),
        noise_(layer.NextStream("noise", {batch_}).noise()),
        text_(layer.decode_state()) {
    if (text_ != nullptr && text_->cached)
      cache_ = layer.NextCache({2, options_.levels, 1, hidden});
  }

  OpTraits traits() const override {
    const bool keeps = !options_.carried.empty() || cache_.defined();
    return {.name = "Recurrence",
            .effect = keeps ? OpTraits::Effect::kWrites : OpTraits::Effect::kVaries};
  }
  bool PassesGradient(size_t input) const override { return input <= weights_; }
  double flops(const OpContext& context) const override {
    double weights = 0;
    for (const Operand& each : context.inputs.subspan(1, weights_))
      weights += each.shape.rank() == 2 ? static_cast<double>(each.shape.elements()) : 0;
    return 2 * weights * static_cast<double>(batch_ * length_);
  }

  OpMemory Prepare(const OpContext& context) override {
    WorkspaceAllocator saved;
    const size_t scratch_bytes = Divide(context, saved, {});
    return {.reads_outputs = false, .scratch_bytes = scratch_bytes, .saved_bytes = saved.bytes()};
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator saved(context.workspace.saved);
    Divide(context, saved, context.workspace.scratch);
    Copy(context.input().Transpose(0, 1), {inputs_.front()});
    for (int level = 0; level < options_.levels; ++level) {
      if (level > 0) Drop(context, level, inputs_[level]);
      const bool top = level + 1 == options_.levels;
      const Tensor y = top ? Sequences(context.output()) : inputs_[level + 1];
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = level * directions() + direction;
        const Recurrence& recurrence = recurrences_[index];
        LoadState(context, level, recurrence.first());
        recurrence.Forward(WeightsOf(context, index), inputs_[level], PaddingOf(context),
                           Half(y, direction));
        SaveState(context, level, recurrence.last());
        if (top && options_.last_state)
          Copy(recurrence.last().hidden, {Half(context.output(), direction)});
      }
    }
  }

  void Backward(const OpContext& context) override {
    Tensor dy = Sequences(context.output_grad());
    Tensor dlast = options_.last_state ? context.output_grad() : Tensor();
    for (int level = options_.levels; level-- > 0;) {
      const Tensor dx = level > 0 || context.wants_grad(0)
                            ? gradients_[level % 2].Carve(0, inputs_[level].shape())
                            : Tensor();
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = level * directions() + direction;
        const auto grad = [&](size_t kind) { return context.input_grad(InputOf(index, kind)); };
        recurrences_[index].Backward(WeightsOf(context, index), inputs_[level], PaddingOf(context),
                                     Half(dy, direction), Half(dlast, direction),
                                     {{grad(0), grad(2)}, {grad(1), grad(3)}},
                                     {dx, direction == 0 ? Write::kOverwrite : Write::kAdd});
      }
      if (level > 0) Drop(context, level, dx);
      dy = dx;
      dlast = {};
    }
    if (context.wants_grad(0)) Copy(dy.Transpose(0, 1), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    return {ExportRecurrence(out, options_, weights_)};
  }

 private:
  int directions() const { return options_.bidirectional ? 2 : 1; }
  int64_t width() const { return directions() * hidden_; }

  /// Returns the input that is one of the four weights of a recurrence, or else none that exists.
  size_t InputOf(int recurrence, size_t kind) const {
    const size_t kinds = weights_ / (options_.levels * directions());
    return kind < kinds ? 1 + recurrence * kinds + kind : SIZE_MAX;
  }

  Recurrence::Weights WeightsOf(const OpContext& context, int recurrence) const {
    const auto data = [&](size_t kind) {
      return context.optional_input(InputOf(recurrence, kind));
    };
    return {{data(0), data(2)}, {data(1), data(3)}};
  }

  Padding PaddingOf(const OpContext& context) const {
    return options_.padding.defined() ? Padding(context.input(1 + weights_)) : Padding();
  }

  /// Returns the bytes of scratch.
  size_t Divide(const OpContext& context, WorkspaceAllocator& saved, const Tensor& scratch_memory) {
    inputs_.clear();
    recurrences_.clear();
    WorkspaceAllocator common(scratch_memory);
    for (Tensor& gradient : gradients_)
      gradient =
          common.Take({context.backward ? length_ : 0, batch_, std::max(features_, width())});
    size_t bytes = 0;
    for (int level = 0; level < options_.levels; ++level) {
      inputs_.push_back(saved.Take({length_, batch_, level == 0 ? features_ : width()}));
      for (int direction = 0; direction < directions(); ++direction) {
        WorkspaceAllocator scratch = common;
        recurrences_.emplace_back(
            Recurrence::Spec{options_.cell, length_, batch_, hidden_, direction == 1}, saved,
            scratch);
        bytes = scratch.bytes();
      }
    }
    return bytes;
  }

  /// Returns the output or its gradient as the recurrences see it, if it is of whole sequences.
  Tensor Sequences(const Tensor& y) const {
    return options_.last_state ? Tensor() : y.Transpose(0, 1);
  }

  /// Returns one direction's features of an optional tensor.
  Tensor Half(const Tensor& y, int direction) const {
    if (!y.defined()) return y;
    return y.Slice(y.shape().rank() - 1, direction * hidden_, (direction + 1) * hidden_);
  }

  void Drop(const OpContext& context, int level, const Tensor& x) const {
    if (!context.training || options_.dropout == 0) return;
    Draw(Distribution::kDropout, {noise_.key + level, noise_.clock}, x.Transpose(0, 1),
         x.Transpose(0, 1), options_.dropout);
  }

  /// Returns the carried hidden state for `part` 0, and the cell state for 1, if this pass has it.
  Tensor Carried(const OpContext& context, size_t part, int level) const {
    if (!context.training || part >= options_.carried.size()) return {};
    return context.input(context.inputs.size() - options_.carried.size() + part).Select(0, level);
  }

  void LoadState(const OpContext& context, int level, const Recurrence::State& state) const {
    for (const int part : {0, 1}) {
      const Tensor& first = part == 0 ? state.hidden : state.memory;
      if (!first.defined()) continue;
      if (const Tensor carried = Carried(context, part, level); carried.defined()) {
        Copy(options_.rows.Own(carried), {first});
      } else if (cache_.defined() && text_->position > 0) {
        Copy(cache_.Select(0, part).Select(0, level), {first});
      } else {
        Fill(first, 0);
      }
    }
  }

  void SaveState(const OpContext& context, int level, const Recurrence::State& state) const {
    for (const int part : {0, 1}) {
      const Tensor& last = part == 0 ? state.hidden : state.memory;
      if (const Tensor carried = Carried(context, part, level); carried.defined())
        options_.rows.Gather(last, carried);
      if (cache_.defined() && last.defined()) Copy(last, {cache_.Select(0, part).Select(0, level)});
    }
  }

  RecurrenceOptions options_;
  size_t weights_;
  int64_t batch_, length_, features_, hidden_;
  Noise noise_;
  const DecodeState* text_;
  Tensor cache_;  // The states of a text that is being generated.

  // These are in the workspace.
  std::vector<Recurrence> recurrences_;
  std::vector<Tensor> inputs_;  // Of each level.
  std::array<Tensor, 2> gradients_;
};

}  // namespace

Tensor Recur(const Tensor& x, const std::vector<Tensor>& weights,
             const RecurrenceOptions& options) {
  LayerScope& layer = CurrentLayer("Recur");
  Require(!options.bidirectional || layer.decode_state() == nullptr,
          "it sees later positions, so it cannot generate");
  std::vector<Tensor> inputs = {x};
  inputs.insert(inputs.end(), weights.begin(), weights.end());
  if (options.padding.defined()) inputs.push_back(options.padding);
  inputs.insert(inputs.end(), options.carried.begin(), options.carried.end());
  const Shape& shape = x.shape();
  const int64_t hidden = weights[1].shape()[1];
  const int64_t width = options.bidirectional ? 2 * hidden : hidden;
  return Apply(MakeOp<RecurrenceOp>(options, weights.size(), hidden, layer, shape), inputs,
               options.last_state ? Shape{shape[0], width} : Shape{shape[0], shape[1], width});
}

}  // namespace singa::ops
