// Three layers of one's own. job.conf uses them:
//   singa train job.conf --plugin build/libmy_layers.so

#include <singa/singa.h>

#include <cmath>

namespace {

/// y = x sigmoid(beta x), with a beta that is learnt. singa derives the gradient.
class Swish final : public singa::Layer {
 public:
  static constexpr singa::LayerTraits kTraits = {.replayable = true};

  std::vector<singa::Option> options() override {
    return {{"beta", &first_beta_, "Its first value"}};
  }

  void Setup(const singa::LayerProto& /*proto*/, Sources /*srclayers*/) override {
    beta_ = DeclareParam({.role = "beta", .shape = {1}, .constant = first_beta_});
    DeclareOutput(input_shape());
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input() * Sigmoid(beta_->data() * input()), {output()});
  }

  // Workers may share its channels, and not only its samples.
  int partition_dimension() const override { return 1; }

 private:
  float first_beta_ = 1;
  singa::Param* beta_ = nullptr;
};
SINGA_REGISTER(Swish);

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

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    const singa::Tensor log_p = Gather(LogSoftmax(input(0)), 1, Reshape(input(1), {-1, 1}));
    SetLoss(-Pow(Maximum(1 - Exp(log_p), 1e-7), gamma_) * log_p);
  }

 private:
  float gamma_ = 2;
};
SINGA_REGISTER(FocalLoss);

}  // namespace
