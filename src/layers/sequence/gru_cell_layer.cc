#include "layers/layers.h"
#include "ops/sequence/gru_cell.h"

namespace singa {
namespace {

/// One step of a GRU. Its second source is the state before, which is otherwise zero.
class GruCellLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const GRUProto& conf = ToProto().gru_conf();
    RequireField(conf.has_dim_hidden(), "gru_conf", "it needs gru_conf {{ dim_hidden: N }}");
    const int64_t size = conf.dim_hidden();
    const Tensor x = Flatten(graph.input());
    const Tensor before = graph.num_inputs() > 1 ? graph.input(1) : Tensor();
    const Shape state{x.shape()[0], size};
    Require(!before.defined() || before.shape() == state,
            "its second source is the state before, and must be {}", state);
    const auto add = [&](const char* kind, const Shape& each) {
      std::array<Tensor, 3> gates;
      for (const auto& [letter, gate] : {std::pair('z', 1), {'r', 0}, {'c', 2}}) {
        gates[gate] = graph.AddParam(
            {.role = fmt::format("{}_{}", kind, letter), .shape = each, .fan_in = size});
      }
      return gates;
    };
    ops::GruWeights weights{
        add("weight_ih", {size, x.shape()[1]}), add("weight_hh", {size, size}), {}};
    if (conf.bias_term() && ToProto().param_size() != 6) weights.bias = add("bias", {size});
    graph.AddOutput(ops::GruCell(x, before, weights));
  }
};

}  // namespace

void RegisterGruCellLayer() {
  RegisterBuiltin<GruCellLayer>(kGRUCell, {.max_sources = 2}).reads_earlier_copy = true;
}

}  // namespace singa
