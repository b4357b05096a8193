#include "layers/image/windows.h"
#include "ops/image/window.h"
#include "ops/kernels/sliding.h"

namespace singa {
namespace {

/// y = the cross-correlation of x with W [filters, channels / groups, height, width], plus b.
class ConvolutionLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    RequireField(conf().has_num_filters(), "convolution_conf",
                 "it needs convolution_conf {{ num_filters: N }}");
    auto options = StrideAndPaddingOf<ConvolutionOptions>(conf());
    options.dilation =
        SidesOf(conf().has_dilation(), conf().dilation(), conf().dilation_y(), conf().dilation_x());
    if (grouped()) options.groups = own_features(conf().groups()).size();
    if (conf().has_workspace_byte_limit())
      options.workspace_limit = int64_t{conf().workspace_byte_limit()} << 20;

    const Tensor x = AsImages(graph.input());
    const ops::ConvolutionSpec spec{
        x.shape(), own_features(conf().num_filters()).size(), options.groups,
        ops::MakeWindow(KernelOf(conf()), options.stride, options.padding, options.dilation)};
    spec.OutputShape();  // A misfit is named before the weight is sized by it.
    const Shape filters = spec.FilterShape();
    const Tensor weight = graph.AddParam({.role = "weight",
                                          .shape = filters,
                                          .fan_in = filters.Sample().elements(),
                                          .fan_out = filters.elements() / filters[1],
                                          .layout = Layout::kChannelsLast,
                                          .feature_axis = 0});
    const Tensor bias =
        conf().bias_term()
            ? graph.AddParam({.role = "bias", .shape = {filters[0]}, .feature_axis = 0})
            : Tensor();
    graph.AddOutput(Convolution(x, weight, bias, options));
  }

  /// With groups, each worker takes some of those, and needs only their channels.
  int partition_dimension() const override { return 1; }
  int64_t partition_units() const override {
    return grouped() ? conf().groups() : conf().num_filters();
  }
  ConnectionType connection_type(size_t /*input*/) const override {
    return grouped() ? ConnectionType::kOneToOne : ConnectionType::kOneToAll;
  }

 private:
  const ConvolutionProto& conf() const { return ToProto().convolution_conf(); }
  bool grouped() const { return conf().groups() > 1; }
};

}  // namespace

void RegisterConvolutionLayer() {
  LayerKind& kind = RegisterBuiltin<ConvolutionLayer>(kConvolution);
  kind.multiplies = true;
  kind.add_bias = [](LayerProto& layer) {
    const bool had = layer.convolution_conf().bias_term();
    layer.mutable_convolution_conf()->set_bias_term(true);
    return had;
  };
}

}  // namespace singa
