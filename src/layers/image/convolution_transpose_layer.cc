#include "layers/image/windows.h"

namespace singa {
namespace {

/// Its weight is [channels, filters / groups, height, width].
class ConvolutionTransposeLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const ConvolutionProto& conf = ToProto().convolution_conf();
    RequireField(conf.has_num_filters(), "convolution_conf",
                 "it needs convolution_conf {{ num_filters: N }}");
    const Tensor x = AsImages(graph.input());
    Require(x.shape().rank() == 4, "it takes images [channels, height, width], not {}",
            x.shape().Sample());
    const int64_t channels = x.shape()[1];
    RequireField(channels % conf.groups() == 0 && conf.num_filters() % conf.groups() == 0,
                 "convolution_conf.groups", "{} groups cannot share {} channels and {} filters",
                 conf.groups(), channels, conf.num_filters());
    auto options = StrideAndPaddingOf<ConvolutionTransposeOptions>(conf);
    options.dilation =
        SidesOf(conf.has_dilation(), conf.dilation(), conf.dilation_y(), conf.dilation_x());
    options.groups = conf.groups();
    options.output_padding = {conf.output_pad(), conf.output_pad()};

    const auto [height, width] = KernelOf(conf);
    const Shape filters{channels, conf.num_filters() / conf.groups(), height, width};
    // With a stride, only some of the taps reach each pixel of the output.
    const int64_t taps =
        std::max<int64_t>(1, height * width / options.stride[0] / options.stride[1]);
    const Tensor weight = graph.AddParam({.role = "weight",
                                          .shape = filters,
                                          .fan_in = channels / conf.groups() * taps,
                                          .fan_out = filters.Sample().elements(),
                                          .layout = Layout::kChannelsLast});
    const Tensor bias = conf.bias_term()
                            ? graph.AddParam({.role = "bias", .shape = {conf.num_filters()}})
                            : Tensor();
    graph.AddOutput(ConvolutionTranspose(x, weight, bias, options));
  }
};

}  // namespace

void RegisterConvolutionTransposeLayer() {
  RegisterBuiltin<ConvolutionTransposeLayer>(kConvolutionTranspose);
}

}  // namespace singa
