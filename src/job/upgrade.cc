#include "job/reading.h"

namespace singa {
namespace {

LayerType ActivationLayerType(ActivationType type) {
  switch (type) {
    case SIGMOID:
      return kSigmoid;
    case TANH:
      return kTanh;
    case STANH:
      return kSTanh;
    default:
      return kReLU;
  }
}

void UpgradeType(LayerProto& layer) {
  switch (layer.type()) {
    case kCConvolution:
    case kCudnnConv:
      layer.set_type(kConvolution);
      break;
    case kCudnnPool:
      if (layer.pooling_conf().pool() == PoolingProto::AVG &&
          !layer.pooling_conf().has_count_padding()) {
        layer.mutable_pooling_conf()->set_count_padding(false);
      }
      [[fallthrough]];
    case kCPooling:
      layer.set_type(kPooling);
      break;
    case kCudnnLRN:
      layer.set_type(kLRN);
      break;
    case kCudnnSoftmax:
      layer.set_type(kSoftmax);
      break;
    case kCudnnSoftmaxLoss:
      layer.set_type(kSoftmaxLoss);
      break;
    case kActivation:
    case kCudnnActivation:
      layer.set_type(ActivationLayerType(layer.activation_conf().type()));
      layer.clear_activation_conf();
      break;
    default:
      break;
  }
}

void UpgradeLayer(LayerProto& layer, const std::string& /*path*/) {
  UpgradeType(layer);
  if (layer.type() == kAccuracy && layer.has_argsort_conf()) {
    layer.mutable_argsort_conf()->MergeFrom(layer.accuracy_conf());
    *layer.mutable_accuracy_conf() = layer.argsort_conf();
    layer.clear_argsort_conf();
  }
  // 0.3 prefixed every parameter's name with its copy in time.
  for (ParamProto& param : *layer.mutable_param()) {
    if (param.share_from().starts_with("0#")) param.mutable_share_from()->erase(0, 2);
  }
}

}  // namespace

void Upgrade(JobProto& job) {
  SettleUserTypes(job);
  ForEachLayer(*job.mutable_neuralnet(), "neuralnet", UpgradeLayer);
}

}  // namespace singa
