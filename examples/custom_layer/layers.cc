// Four layers of one's own. job.conf uses them:
//   singa train job.conf --plugin build/libmy_layers.so

#include <singa/singa.h>

#include <cmath>

namespace {

/// y = x sigmoid(beta x), with a beta that is learnt.
class Swish final : public singa::Layer {
 public:
  std::vector<singa::Option> options() override {
    return {{"beta", &first_beta_, "Its first value"}};
  }

  void Define(singa::Graph& graph) override {
    const singa::Tensor x = graph.input();
    const singa::Tensor beta =
        graph.AddParam({.role = "beta", .shape = {1}, .constant = first_beta_});
    graph.AddOutput(x * Sigmoid(beta * x));
  }

  // Workers may share its channels, and not only its samples.
  int partition_dimension() const override { return 1; }

 private:
  float first_beta_ = 1;
};
SINGA_REGISTER(Swish);

/// The gated feed-forward block of Llama (Shazeer, 2020), along the last axis.
class SwiGLU final : public singa::Layer {
 public:
  static constexpr singa::LayerTraits kTraits = {.per_position = true};

  std::vector<singa::Option> options() override {
    return {{.name = "hidden", .value = &hidden_, .help = "The width inside", .min = 1}};
  }

  void Define(singa::Graph& graph) override {
    const singa::Tensor x = graph.input();
    const int64_t width = x.shape()[x.shape().rank() - 1];
    const int64_t hidden = own_features(hidden_).size();
    const auto widen = [&](const char* role) {
      return Linear(
          x, graph.AddParam(
                 {.role = role, .shape = {hidden, width}, .fan_in = width, .feature_axis = 0}));
    };
    const singa::Tensor gate = Silu(widen("gate.weight"));
    const singa::Tensor inside = gate * widen("up.weight");
    const singa::Tensor down = graph.AddParam(
        {.role = "down.weight", .shape = {width, hidden}, .fan_in = hidden_, .feature_axis = 1});
    graph.AddOutput(Linear(inside, down));
  }

  // Workers may share its hidden features. Each then reads all of x, and computes a term of y.
  int partition_dimension() const override { return 1; }
  int64_t partition_units() const override { return hidden_; }
  singa::ConnectionType connection_type(size_t /*input*/) const override {
    return singa::ConnectionType::kOneToAll;
  }
  bool parts_add_up() const override { return true; }

 private:
  int64_t hidden_ = 128;
};
SINGA_REGISTER(SwiGLU);

/// y = x / (1 + |x|), in plain loops and with its gradient by hand.
class Softsign final : public singa::Layer {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    const float* x = input().data();
    float* y = output().data();
    for (int64_t i = 0; i < input().size(); ++i) y[i] = x[i] / (1 + std::fabs(x[i]));
  }

  void ComputeGradient(Sources srclayers) override {
    const float* y = output().data();
    const float* dy = output_grad().data();
    float* dx = srclayers[0]->mutable_grad(this).data();
    for (int64_t i = 0; i < input().size(); ++i) {
      const float gap = 1 - std::fabs(y[i]);
      dx[i] += dy[i] * gap * gap;  // Add: other layers may read the same source.
    }
  }
};
SINGA_REGISTER(Softsign);

/// -(1 - p)^gamma log p, for the probability p of the right class (Lin et al., 2017).
class FocalLoss final : public singa::ClassifierLoss {
 public:
  std::vector<singa::Option> options() override {
    return {{.name = "gamma", .value = &gamma_, .help = "0 gives the cross-entropy", .min = 0}};
  }

  void Define(singa::Graph& graph) override {
    const singa::Tensor log_p = -CrossEntropy(graph.input(0), graph.input(1));
    SetLoss(-Pow(Maximum(1 - Exp(log_p), 1e-7), gamma_) * log_p);
  }

 private:
  float gamma_ = 2;
};
SINGA_REGISTER(FocalLoss);

}  // namespace
