#include <algorithm>
#include <set>

#include "config/queries.h"
#include "config/reading.h"
#include "core/check.h"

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
    case kBM:
    case kCudnnBM:
      layer.set_type(kBatchNorm);
      if (!layer.batchnorm_conf().has_momentum()) layer.mutable_batchnorm_conf()->set_momentum(1);
      break;
    case kGRU:
      if (layer.has_gru_conf()) layer.set_type(kGRUCell);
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

/// Any layer may have several readers, and workers need no bridges.
void UpgradeConnection(LayerProto& layer, const JobProto& job) {
  const LayerType type = layer.type();
  if (type != kSplit && type != kBridgeSrc && type != kBridgeDst && type != kRNNDummy &&
      (type != kDummy || layer.dummy_conf().output()))
    return;
  if (type == kSplit && layer.split_conf().has_num_splits()) {
    std::set<std::string> readers;
    ForEachLayer(job.neuralnet(), "", [&](const LayerProto& other, const std::string&) {
      if (std::ranges::count(other.srclayers(), layer.name()) > 0) readers.insert(other.name());
    });
    RequireField(std::ssize(readers) <= layer.split_conf().num_splits(), "split_conf.num_splits",
                 "num_splits is {}, but {} layers read \"{}\"", layer.split_conf().num_splits(),
                 readers.size(), layer.name());
  }
  if (type == kSplit) layer.clear_split_conf();
  layer.set_type(kBlock);
}

void UpgradeAlgorithm(JobProto& job) {
  bool has_rbm = false;
  ForEachLayer(*job.mutable_neuralnet(), "", [&](LayerProto& layer, const std::string&) {
    if (layer.type() != kRBMHid) return;
    has_rbm = true;
    const CDProto& conf = job.train_one_batch().cd_conf();
    if (conf.has_cd_k() && !layer.rbm_conf().has_cd_k())
      layer.mutable_rbm_conf()->set_cd_k(conf.cd_k());
  });
  if (has_rbm && !job.train_one_batch().has_alg()) job.mutable_train_one_batch()->set_alg(kCD);
  if (has_rbm) job.mutable_train_one_batch()->clear_cd_conf();
  const AlgType alg = job.train_one_batch().alg();
  RequireField(alg == kUserAlg || has_rbm == (alg == kCD), "train_one_batch.alg",
               "alg is {}, but the net has {} kRBMHid; kCD trains RBMs, and nothing else does",
               AlgType_Name(alg), has_rbm ? "a" : "no");
}

void UpgradeLayer(LayerProto& layer) {
  UpgradeType(layer);
  if (layer.type() == kAccuracy && layer.has_argsort_conf()) {
    if (!layer.accuracy_conf().has_topk())
      layer.mutable_accuracy_conf()->set_topk(layer.argsort_conf().topk());
    layer.clear_argsort_conf();
  }
  layer.clear_bm_conf();
  layer.clear_euclideanloss_conf();
  // 0.3 prefixed every parameter's name with its copy in time.
  for (ParamProto& param : *layer.mutable_param()) {
    if (param.share_from().starts_with("0#")) param.mutable_share_from()->erase(0, 2);
    RequireField(param.type() == ParamProto::kParam || param.has_user_type(), "param",
                 "a param of the type kUser needs a user_type");
    if (param.has_user_type()) param.mutable_init()->set_user_type(param.user_type());
    param.clear_type();
    param.clear_user_type();
  }
}

}  // namespace

void MakeAlias(LayerProto& layer, std::string source) {
  layer.set_type(kBlock);
  layer.clear_srclayers();
  layer.add_srclayers(std::move(source));
  layer.clear_unroll_len();
  layer.clear_unroll_conn_type();
}

void Upgrade(JobProto& job) {
  SettleUserTypes(job);  // A user's type wins over an old one.
  UpgradeInputs(job);
  ForEachLayer(*job.mutable_neuralnet(), "neuralnet",
               [&](LayerProto& layer, const std::string& path) {
                 WithinField(path, "", [&] {
                   UpgradeConnection(layer, job);
                   UpgradeLayer(layer);
                 });
               });
  SettleUserTypes(job);
  UpgradeAlgorithm(job);
}

}  // namespace singa
