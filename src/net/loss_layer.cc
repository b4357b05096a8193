#include "singa/net/loss_layer.h"

#include "core/check.h"
#include "core/host_mirror.h"
#include "net/input/input_layer.h"
#include "net/layer_tracer.h"
#include "ops/kernels/softmax.h"
#include "ops/loss/tallies.h"

namespace singa {
namespace {

// They are in the order in which the constructors declare them.
constexpr size_t kLossMetric = 0;
constexpr size_t kAccuracyMetric = 1;

}  // namespace

LossLayer::LossLayer() { DeclareMetric("loss"); }

void LossLayer::Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) {}

void LossLayer::SetLoss(const Tensor& losses) { SetMean(kLossMetric, losses); }

ClassifierLoss::ClassifierLoss() { DeclareMetric("accuracy"); }

void ClassifierLoss::Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) {
  Require(input_shape().rank() == 2 && input_shape(1) == Shape{input_shape()[0]},
          "it takes scores [samples, classes] and labels [samples], not {} and {}", input_shape(),
          input_shape(1));
  LabellerOf(*this).RequireClasses(state().source_outputs[1], input_shape()[1], NAN);
}

void ClassifierLoss::SetLoss(const Tensor& losses) {
  LossLayer::SetLoss(losses);
  if (state().opaque) {
    HostMirror::OnDevice(
        [&] { ops::TopKAccuracy({input(1)}, input(), 1, tally(kAccuracyMetric)); });
    return;
  }
  ClassifierLoss::Setup(ToProto(), srclayers());
  LayerTracer& tracer = LayerTracer::Of(*this, "SetLoss");
  ops::TallyAccuracy({tracer.Input(0), tracer.Input(1), input_shape()[1]},
                     tracer.AddTally("accuracy"));
}

}  // namespace singa
