#include "ops/callbacks.h"

#include "ops/apply.h"

namespace singa::ops {
namespace {

class ObserveOp final : public NonDifferentiableOp {
 public:
  explicit ObserveOp(std::function<void(const Tensor&)> observer)
      : observer_(std::move(observer)) {}

  OpTraits traits() const override {
    return {
        .name = "Observe", .layout = {}, .effect = OpTraits::Effect::kWrites, .replayable = false};
  }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override { observer_(context.input()); }
  onnx::Names Export(onnx::Writer& /*out*/) const override { return {}; }

 private:
  std::function<void(const Tensor&)> observer_;
};

class ProduceOp final : public NonDifferentiableOp {
 public:
  explicit ProduceOp(std::function<void(const Tensor&)> producer)
      : producer_(std::move(producer)) {}

  OpTraits traits() const override {
    return {
        .name = "Produce", .layout = Layout::kChannelsLast, .effect = OpTraits::Effect::kVaries};
  }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override { producer_(context.output()); }
  onnx::Names Export(onnx::Writer& /*out*/) const override { return {}; }

 private:
  std::function<void(const Tensor&)> producer_;
};

}  // namespace

Tensor Produce(const Shape& shape, const std::function<void(const Tensor&)>& producer) {
  return Emit(MakeOp<ProduceOp>(producer), {}, {&shape, 1}).front();
}

void Observe(const Tensor& x, const std::function<void(const Tensor&)>& observer) {
  Emit(MakeOp<ObserveOp>(observer), {&x, 1});
}

}  // namespace singa::ops
