#include "hub/published_net.h"

#include <algorithm>

#include "config/job_origin.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "run/training.h"
#include "weights/model_file.h"
#include "weights/stored_adapters.h"

namespace singa::hub {
namespace {

/// Clears what changes only how a layer is trained, or where it runs.
void KeepArithmetic(LayerProto& layer) {
  layer.clear_frozen();
  layer.clear_lr_scale();
  layer.clear_first_lr_scale();
  layer.clear_recompute();
  layer.clear_partition_dim();
  layer.clear_location();
  layer.clear_dropout_conf();
  layer.clear_pretrained_conf();
  if (layer.has_attention_conf()) layer.mutable_attention_conf()->clear_dropout_ratio();
  auto& params = *layer.mutable_param();
  for (ParamProto& param : params) {
    param.clear_init();
    param.clear_lr_scale();
    param.clear_wd_scale();
    param.clear_frozen();
  }
  while (!params.empty() && params.rbegin()->ByteSizeLong() == 0) params.RemoveLast();
}

}  // namespace

std::string FirstChangedLayer(LayerProto own, LayerProto published) {
  if (own.layer_size() != published.layer_size()) return own.name();
  for (int i = 0; i < own.layer_size(); ++i) {
    const std::string inner = FirstChangedLayer(own.layer(i), published.layer(i));
    if (!inner.empty()) return JoinPath(own.name(), inner);
  }
  for (LayerProto* layer : {&own, &published}) {
    layer->clear_layer();
    KeepArithmetic(*layer);
  }
  return own.SerializeAsString() == published.SerializeAsString() ? "" : published.name();
}

void RefuseLayer(const std::string& source, const std::string& layer, const std::string& family) {
  Fail(
      "{}: its layer \"{}\" is not as in a published {} model, so another program would compute "
      "something else; use --format onnx",
      source, layer, family);
}

Tensors MergedWeightsOf(io::TensorFile model, const std::string& source) {
  MergeAdapters(model, source);
  const Job job({.text = ReadModelInfo(model, source).job, .source = source, .in_model = true});
  NetSetup setup = NetSetupOf(job.proto(), NetPhase::kPredict);
  setup.device = Device::Open({.name = "cpu", .threads = 1});
  setup.shapes_only = true;
  setup.fuse = false;
  setup.params = ParamStore::MakeHollow();
  setup.data = std::make_shared<DataCatalog>();
  ProvideStatistics(model, job.proto(), *setup.data);
  const std::shared_ptr<NeuralNet> net = BuildNet(job.proto(), setup);
  Tensors weights;
  for (const Param* param : setup.params->params()) {
    const auto stored = model.tensors.find(param->name());
    Require(
        stored != model.tensors.end() && std::ranges::equal(stored->second.shape, param->shape()),
        "{}: its config.json needs a tensor \"{}\" of the shape {}, and it has none", source,
        param->name(), param->shape());
    weights.insert(*stored);
  }
  return weights;
}

}  // namespace singa::hub
