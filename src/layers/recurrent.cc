// Layers with a state that passes from one position to the next.

#include <array>

#include "layers/sequences.h"
#include "net/input_layer.h"
#include "ops/kernels/recurrence.h"
#include "ops/kernels/sampling.h"

namespace singa {
namespace {

using ops::Cell;
using ops::Recurrence;

Cell CellOf(const LayerProto& proto) {
  if (proto.type() == kLSTM) return Cell::kLstm;
  if (proto.type() == kGRU) return Cell::kGru;
  return proto.recurrent_conf().relu() ? Cell::kRelu : Cell::kTanh;
}

/// A stack of recurrences over whole sequences. Inside, they lie as [positions, batch, features].
class RecurrentLayer final : public SequenceLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    node().prepares_dry = true;
    RequireSequences();
    RequireField(conf().has_hidden_size(), "recurrent_conf",
                 "it needs recurrent_conf {{ hidden_size: N }}");
    RequireField(!conf().bidirectional() || !conf().carry_state(), "recurrent_conf.carry_state",
                 "a bidirectional layer cannot carry its state");
    Require(!conf().bidirectional() || decode_state() == nullptr,
            "it sees later positions, so it cannot generate");
    cell_ = CellOf(proto);
    noise_ = NoiseOf(*this);
    for (int i = 0; i < conf().num_layers() * directions(); ++i)
      DeclareWeights(i / directions(), i % directions() == 1);
    if (conf().carry_state() && node().context->options.phase == NetPhase::kTrain) {
      const Shape all{conf().num_layers(), RowsOverGroup(*this), hidden()};
      carried_[0] =
          DeclareParam({.role = "hidden_state", .shape = all, .statistic = true, .carried = true});
      if (cell_ == Cell::kLstm)
        carried_[1] =
            DeclareParam({.role = "cell_state", .shape = all, .statistic = true, .carried = true});
    }
    DeclareOutput(conf().last_state() ? Shape{batch(), width()}
                                      : Shape{batch(), length(), width()});
  }

  double flops() const override {
    double weights = 0;
    for (const Weights& each : weights_)
      weights +=
          static_cast<double>(each.input->shape().elements() + each.hidden->shape().elements());
    return 2 * weights * static_cast<double>(batch() * length());
  }

  MemoryUse Prepare() override {
    if (cached())
      kept_ = decode_state()->Kept(name(), {2, conf().num_layers(), 1, hidden()}, device());
    ops::WorkspaceAllocator saved;
    const size_t scratch_bytes = Divide(saved, {});
    return {.backward_outputs = false,
            .obeys_sinks = true,
            .scratch_bytes = scratch_bytes,
            .saved_bytes = saved.bytes()};
  }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    ops::WorkspaceAllocator saved(workspace().saved);
    Divide(saved, workspace().scratch);
    training_ = training;
    ops::Copy(input().Transpose(0, 1), {inputs_.front()});
    for (int level = 0; level < conf().num_layers(); ++level) {
      if (level > 0) Drop(level, inputs_[level]);
      const bool top = level + 1 == conf().num_layers();
      const Tensor y = top ? Sequences(output()) : inputs_[level + 1];
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = level * directions() + direction;
        const Recurrence& recurrence = recurrences_[index];
        Start(level, recurrence.first());
        recurrence.Forward(WeightsOf(index), inputs_[level], padding(), Half(y, direction));
        Keep(level, recurrence.last());
        if (top && conf().last_state())
          ops::Copy(recurrence.last().hidden, {Half(output(), direction)});
      }
    }
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    Tensor dy = Sequences(output_grad());
    Tensor dlast = conf().last_state() ? output_grad() : Tensor();
    for (int level = conf().num_layers(); level-- > 0;) {
      const Tensor dx = level > 0 || needs_input_grad()
                            ? gradients_[level % 2].Carve(0, inputs_[level].shape())
                            : Tensor();
      for (int direction = 0; direction < directions(); ++direction) {
        const int index = level * directions() + direction;
        const Weights& each = weights_[index];
        recurrences_[index].Backward(WeightsOf(index), inputs_[level], padding(),
                                     Half(dy, direction), Half(dlast, direction),
                                     {{param_grad(each.input), param_grad(each.input_bias)},
                                      {param_grad(each.hidden), param_grad(each.hidden_bias)}},
                                     {dx, direction == 0 ? Write::kOverwrite : Write::kAdd});
      }
      if (level > 0) Drop(level, dx);
      dy = dx;
      dlast = {};
    }
    if (needs_input_grad()) ops::Copy(dy.Transpose(0, 1), input_grad());
  }

 private:
  struct Weights {
    Param *input, *hidden, *input_bias, *hidden_bias;
  };

  const RecurrentProto& conf() const { return ToProto().recurrent_conf(); }
  int directions() const { return conf().bidirectional() ? 2 : 1; }
  int64_t hidden() const { return conf().hidden_size(); }
  int64_t width() const { return directions() * hidden(); }

  void DeclareWeights(int level, bool reversed) {
    const int64_t gates = ops::GatesOf(cell_) * hidden();
    const auto declare = [&](const char* role, const Shape& shape) {
      return DeclareParam({.role = fmt::format("{}_l{}{}", role, level, reversed ? "_reverse" : ""),
                           .shape = shape,
                           .fan_in = hidden()});
    };
    weights_.push_back({declare("weight_ih", {gates, level == 0 ? features() : width()}),
                        declare("weight_hh", {gates, hidden()}),
                        conf().bias_term() ? declare("bias_ih", {gates}) : nullptr,
                        conf().bias_term() ? declare("bias_hh", {gates}) : nullptr});
  }

  Recurrence::Weights WeightsOf(int index) const {
    const Weights& each = weights_[index];
    return {{each.input->data(), DataOf(each.input_bias)},
            {each.hidden->data(), DataOf(each.hidden_bias)}};
  }

  /// Returns the bytes of scratch.
  size_t Divide(ops::WorkspaceAllocator& saved, const Tensor& scratch_memory) {
    inputs_.clear();
    recurrences_.clear();
    ops::WorkspaceAllocator common(scratch_memory);
    for (Tensor& gradient : gradients_) {
      gradient =
          common.Take({needs_backward() ? length() : 0, batch(), std::max(features(), width())});
    }
    size_t bytes = 0;
    for (int level = 0; level < conf().num_layers(); ++level) {
      inputs_.push_back(saved.Take({length(), batch(), level == 0 ? features() : width()}));
      for (int direction = 0; direction < directions(); ++direction) {
        ops::WorkspaceAllocator scratch = common;
        recurrences_.emplace_back(
            Recurrence::Spec{cell_, length(), batch(), hidden(), direction == 1}, saved, scratch);
        bytes = scratch.bytes();
      }
    }
    return bytes;
  }

  /// The output or its gradient as the recurrences see it, if it is of whole sequences.
  Tensor Sequences(const Tensor& y) const {
    return conf().last_state() ? Tensor() : y.Transpose(0, 1);
  }

  /// One direction's features of an optional tensor.
  Tensor Half(const Tensor& y, int direction) const {
    return y.defined()
               ? y.Slice(y.shape().rank() - 1, direction * hidden(), (direction + 1) * hidden())
               : y;
  }

  void Drop(int level, const Tensor& x) const {
    if (!training_ || conf().dropout_ratio() == 0) return;
    ops::Draw(ops::Distribution::kDropout, {noise_.key + level, noise_.clock}, x.Transpose(0, 1),
              x.Transpose(0, 1), conf().dropout_ratio());
  }

  void Start(int level, const Recurrence::State& state) const {
    for (const int part : {0, 1}) {
      const Tensor& first = part == 0 ? state.hidden : state.memory;
      if (!first.defined()) continue;
      if (training_ && carried_[part] != nullptr) {
        ops::Copy(OwnRows(*this, carried_[part]->data().Select(0, level)), {first});
      } else if (cached() && decode_state()->position > 0) {
        ops::Copy(kept_.Select(0, part).Select(0, level), {first});
      } else {
        ops::Fill(first, 0);
      }
    }
  }

  void Keep(int level, const Recurrence::State& state) const {
    for (const int part : {0, 1}) {
      const Tensor& last = part == 0 ? state.hidden : state.memory;
      if (training_ && carried_[part] != nullptr)
        GatherRows(*this, last, carried_[part]->data().Select(0, level));
      if (cached() && last.defined()) ops::Copy(last, {kept_.Select(0, part).Select(0, level)});
    }
  }

  Cell cell_ = Cell::kTanh;
  ops::Noise noise_;
  std::vector<Weights> weights_;     // By level, and then by direction.
  std::array<Param*, 2> carried_{};  // Hidden states and memories of the group's whole batch.
  Tensor kept_;                      // The same for a text that is being generated.
  bool training_ = false;

  // In the workspace.
  std::vector<Recurrence> recurrences_;
  std::vector<Tensor> inputs_;  // Of each level.
  std::array<Tensor, 2> gradients_;
};

/// One step of a GRU. Its second source is the state before, which is otherwise zero.
class GruCellLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources srclayers) override {
    node().prepares_dry = true;
    const GRUProto& conf = proto.gru_conf();
    RequireField(conf.has_dim_hidden(), "gru_conf", "it needs gru_conf {{ dim_hidden: N }}");
    const int64_t size = conf.dim_hidden();
    DeclareOutput({input_shape()[0], size});
    Require(srclayers.size() == 1 || input_shape(1) == shape(),
            "its second source is the state before, and must be {}", shape());
    const auto declare = [&](const char* kind, const Shape& each, Param* Gate::* member) {
      for (const auto& [letter, gate] : {std::pair('z', 1), {'r', 0}, {'c', 2}}) {
        gates_[gate].*member = DeclareParam(
            {.role = fmt::format("{}_{}", kind, letter), .shape = each, .fan_in = size});
      }
    };
    declare("weight_ih", {size, Flattened(input_shape())[1]}, &Gate::input);
    declare("weight_hh", {size, size}, &Gate::hidden);
    if (conf.bias_term() && proto.param_size() != 6) declare("bias", {size}, &Gate::bias);
  }

  double flops() const override {
    return 6 * static_cast<double>(shape().elements()) *
           static_cast<double>(Flattened(input_shape())[1] + shape()[1]);
  }

  MemoryUse Prepare() override {
    const size_t bytes = shape().elements() * sizeof(float);
    return {.obeys_sinks = true, .scratch_bytes = 4 * bytes, .saved_bytes = 5 * bytes};
  }

  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    const ops::CellStep step = Step();
    if (srclayers.size() == 1) ops::Fill(step.hidden_before, 0);
    for (int i = 0; i < 3; ++i) {
      ops::Affine{gates_[i].input->data(), DataOf(gates_[i].bias)}.Forward(Flattened(input()),
                                                                           step.gates.Select(1, i));
      ops::Affine{gates_[i].hidden->data()}.Forward(step.hidden_before,
                                                    step.recurrent.Select(1, i));
    }
    step.Forward({});
  }

  void ComputeGradient(Sources srclayers) override {
    const ops::CellStep step = Step();
    const Tensor dh = Planes(workspace().scratch).Select(0, 3);
    ops::Copy(output_grad(), {dh});
    step.Backward({}, dh, {});
    Sink dx = Reshaped(input_grad(), Flattened(input_shape()));
    for (int i = 0; i < 3; ++i, dx.write = Write::kAdd) {
      const Gate& gate = gates_[i];
      ops::Affine{gate.input->data()}.Backward(Flattened(input()), step.gates.Select(1, i),
                                               {param_grad(gate.input), param_grad(gate.bias)}, dx);
      ops::Affine{gate.hidden->data()}.Backward(step.hidden_before, step.recurrent.Select(1, i),
                                                {param_grad(gate.hidden)}, {dh, Write::kAdd});
    }
    if (srclayers.size() > 1) ops::Copy(dh, input_grad(1));
  }

 private:
  struct Gate {
    Param* input = nullptr;
    Param* hidden = nullptr;
    Param* bias = nullptr;
  };

  /// A workspace as tensors of the output's shape.
  Tensor Planes(const Tensor& bytes) const {
    return bytes.Carve(
        0, shape().Batch(static_cast<int64_t>(bytes.size() / sizeof(float)) / shape().elements()));
  }

  ops::CellStep Step() const {
    const Tensor saved = Planes(workspace().saved);
    return {.cell = Cell::kGru,
            .gates = saved.Slice(0, 0, 3).Transpose(0, 1),
            .recurrent = Planes(workspace().scratch).Slice(0, 0, 3).Transpose(0, 1),
            .hidden_before = srclayers().size() > 1 ? input(1) : saved.Select(0, 4),
            .hidden_after = output(),
            .memory_after = saved.Select(0, 3)};
  }

  std::array<Gate, 3> gates_;  // In the order of ops::Cell.
};

}  // namespace

void RegisterRecurrentLayers() {
  for (const LayerType type : {kLSTM, kGRU, kRNN})
    RegisterBuiltin<RecurrentLayer>(type, {.max_sources = 2, .per_position = true});
  RegisterBuiltin<GruCellLayer>(kGRUCell, {.max_sources = 2});
}

}  // namespace singa
