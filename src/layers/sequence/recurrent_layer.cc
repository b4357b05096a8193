#include "layers/sequence/sequences.h"
#include "ops/sequence/recurrence.h"

namespace singa {
namespace {

/// A stack of recurrences over whole sequences.
class RecurrentLayer final : public SequenceLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    RequireField(conf().has_hidden_size(), "recurrent_conf",
                 "it needs recurrent_conf {{ hidden_size: N }}");
    RequireField(!conf().bidirectional() || !conf().carry_state(), "recurrent_conf.carry_state",
                 "a bidirectional layer cannot carry its state");
    std::vector<Tensor> weights;
    for (int level = 0; level < conf().num_layers(); ++level) {
      AddWeights(graph, level, "", weights);
      if (conf().bidirectional()) AddWeights(graph, level, "_reverse", weights);
    }
    ops::RecurrenceOptions options{.cell = cell(),
                                   .levels = conf().num_layers(),
                                   .bidirectional = conf().bidirectional(),
                                   .last_state = conf().last_state(),
                                   .dropout = conf().dropout_ratio(),
                                   .padding = PaddingIn(graph)};
    if (conf().carry_state() && state().context->options.phase == NetPhase::kTrain) {
      options.rows = RowShareOf(*this);
      const Shape all{conf().num_layers(), options.rows.total, conf().hidden_size()};
      const auto carry = [&](const char* role) {
        options.carried.push_back(
            graph.AddParam({.role = role, .shape = all, .statistic = true, .carried = true}));
      };
      carry("hidden_state");
      if (cell() == ops::Cell::kLstm) carry("cell_state");
    }
    graph.AddOutput(ops::Recur(graph.input(), weights, options));
  }

 private:
  const RecurrentProto& conf() const { return ToProto().recurrent_conf(); }

  ops::Cell cell() const {
    if (ToProto().type() == kLSTM) return ops::Cell::kLstm;
    if (ToProto().type() == kGRU) return ops::Cell::kGru;
    return conf().relu() ? ops::Cell::kRelu : ops::Cell::kTanh;
  }

  void AddWeights(Graph& graph, int level, const char* suffix, std::vector<Tensor>& weights) const {
    const int64_t hidden = conf().hidden_size();
    const int64_t gates = ops::GatesOf(cell()) * hidden;
    const int64_t below = conf().bidirectional() ? 2 * hidden : hidden;
    const auto add = [&](const char* role, const Shape& shape) {
      weights.push_back(graph.AddParam({.role = fmt::format("{}_l{}{}", role, level, suffix),
                                        .shape = shape,
                                        .fan_in = hidden}));
    };
    add("weight_ih", {gates, level == 0 ? features() : below});
    add("weight_hh", {gates, hidden});
    if (!conf().bias_term()) return;
    add("bias_ih", {gates});
    add("bias_hh", {gates});
  }
};

}  // namespace

void RegisterRecurrentLayer() {
  for (const LayerType type : {kLSTM, kGRU, kRNN})
    RegisterBuiltin<RecurrentLayer>(type, {.max_sources = 2, .per_position = true}).takes_padding =
        true;
}

}  // namespace singa
