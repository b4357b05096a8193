// SINGA's old inputs, and the layers that parsed their records or offered their labels.

#include <algorithm>

#include "config/reading.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

using Layers = google::protobuf::RepeatedPtrField<LayerProto>;

/// Fills in what the layer's own `store_conf`, as from a command line, leaves open.
void Adopt(StoreProto old, LayerProto& layer) {
  if (!layer.store_conf().batchsize().empty()) old.clear_batchsize();
  old.MergeFrom(layer.store_conf());
  *layer.mutable_store_conf() = std::move(old);
}

void ReadRecords(LayerProto& layer, const DataProto& conf, const char* backend) {
  StoreProto store;
  store.set_backend(backend);
  if (conf.has_path()) store.set_path(conf.path());
  if (conf.has_batchsize()) store.add_batchsize(conf.batchsize());
  if (conf.has_random_skip()) store.set_random_skip(conf.random_skip());
  Adopt(store, layer);
  layer.set_type(kRecordInput);
}

void ReadCharacters(LayerProto& layer) {
  const CharRNNProto& conf = layer.char_rnn_conf();
  StoreProto store;
  store.set_path(conf.path());
  store.add_batchsize(conf.batchsize());
  Adopt(store, layer);
  TextProto text;
  text.set_unit(TextProto::kBytes);
  text.set_length(conf.unroll_len());
  text.set_contiguous(true);
  if (conf.has_vocab_path()) text.set_vocab_path(conf.vocab_path());
  text.MergeFrom(layer.text_conf());
  *layer.mutable_text_conf() = text;
  layer.clear_char_rnn_conf();
  layer.set_type(kTextInput);
}

/// `shape` starts with the batch.
RandomInputProto& DrawSamples(LayerProto& layer,
                              const google::protobuf::RepeatedField<int32_t>& shape,
                              const JobProto& job) {
  Require(!shape.empty(), "it needs a shape, whose first size is the batch");
  StoreProto store;
  store.add_batchsize(shape[0]);
  for (int axis = 1; axis < std::max(shape.size(), 2); ++axis)
    store.add_shape(axis < shape.size() ? shape[axis] : 1);
  store.set_has_label(false);
  Adopt(store, layer);
  RandomInputProto& random = *layer.mutable_random_conf();
  random.set_values(RandomInputProto::kReals);
  const double wanted =
      static_cast<double>(std::max(job.test_steps(), job.validate_steps())) * shape[0];
  if (wanted > random.num_samples())
    random.set_num_samples(static_cast<int32_t>(std::min(wanted, 1e8)));
  layer.set_type(kRandomInput);
  return random;
}

void UpgradeSampler(LayerProto& layer, JobProto& job) {
  const RNNDummyProto conf = layer.rnn_dummy_conf();
  RandomInputProto& random = DrawSamples(layer, conf.shape(), job);
  if (conf.integer()) random.set_values(RandomInputProto::kIntegers);
  random.set_low(conf.low());
  random.set_high(conf.high());
  layer.clear_rnn_dummy_conf();
  if (!conf.has_dynamic_srclayer()) return;
  LayerProto& feedback = *job.mutable_neuralnet()->add_layer();
  feedback.set_name(layer.name() + "_feedback");
  feedback.set_type(kFeedback);
  feedback.add_srclayers(layer.name());
  feedback.add_srclayers(conf.dynamic_srclayer());
  *feedback.mutable_include() = layer.include();
  *feedback.mutable_exclude() = layer.exclude();
}

/// Its layers go to the end of the net, so that the others keep their places in the job. Its name
/// then stands for their samples, or as a classifier's second source for their labels.
void HoistSublayers(LayerProto& prefetch, Layers& layers) {
  const Layers inner = prefetch.prefetch_conf().sublayers();
  Require(!inner.empty(), "it needs prefetch_conf {{ sublayers {{ ... }} }}");
  std::string samples;
  for (const LayerProto& sublayer : inner) {
    LayerProto& hoisted = *layers.Add() = sublayer;
    if (hoisted.include().empty() && hoisted.exclude().empty()) {
      *hoisted.mutable_include() = prefetch.include();
      *hoisted.mutable_exclude() = prefetch.exclude();
    }
    if (sublayer.type() != kLabel) samples = sublayer.name();
  }
  for (LayerProto& reader : layers) {
    const bool classifies = reader.type() == kSoftmaxLoss || reader.type() == kCudnnSoftmaxLoss ||
                            reader.type() == kAccuracy;
    if (classifies && reader.srclayers_size() == 2 && reader.srclayers(1) == prefetch.name())
      reader.set_srclayers(1, inner[0].name());
  }
  prefetch.clear_prefetch_conf();
  MakeAlias(prefetch, samples);
}

/// The inputs that a parser reads in some phase.
std::vector<StoreProto*> StoresOf(const LayerProto& parser, Layers& layers) {
  std::vector<StoreProto*> stores;
  for (LayerProto& input : layers) {
    const auto in_both = [&](Phase phase) {
      return InPhase(input, phase) && InPhase(parser, phase);
    };
    if (IsInput(input) && std::ranges::count(parser.srclayers(), input.name()) > 0 &&
        (in_both(kTrain) || in_both(kVal) || in_both(kTest))) {
      stores.push_back(input.mutable_store_conf());
    }
  }
  RequireField(parser.srclayers_size() == 1 && !stores.empty(), "srclayers",
               "a {} names one source, which is an input", LayerType_Name(parser.type()));
  return stores;
}

void UpgradeParser(LayerProto& layer, Layers& layers) {
  if (layer.type() == kLabel || layer.type() == kRNNLabel) {
    StoresOf(layer, layers);
    MakeAlias(layer, layer.srclayers(0) + ":labels");
  } else if (layer.type() == kMnist) {
    MnistProto& conf = *layer.mutable_mnist_conf();
    RequireField(conf.norm_a() > 0, "mnist_conf.norm_a", "norm_a is {}, and must be more than 0",
                 conf.norm_a());
    for (StoreProto* store : StoresOf(layer, layers)) {
      store->mutable_mean_value()->Resize(1, conf.norm_a() * conf.norm_b());
      store->mutable_std_value()->Resize(1, conf.norm_a());
    }
    conf.clear_norm_a();
    conf.clear_norm_b();
    MakeAlias(layer, layer.srclayers(0));
  } else if (layer.type() == kRGBImage) {
    RGBImageProto& conf = *layer.mutable_rgbimage_conf();
    for (StoreProto* store : StoresOf(layer, layers)) {
      if (!conf.meanfile().empty()) store->set_mean_file(conf.meanfile());
    }
    conf.clear_meanfile();
    if (conf.scale() == 0) conf.clear_scale();
    layer.set_type(kImagePreprocess);
  }
}

void UpgradeInput(LayerProto& layer, JobProto& job) {
  if (layer.type() == kPrefetch) {
    HoistSublayers(layer, *job.mutable_neuralnet()->mutable_layer());
  } else if (layer.type() == kShardData) {
    ReadRecords(layer, layer.sharddata_conf(), "shard");
    layer.clear_sharddata_conf();
  } else if (layer.type() == kLMDBData) {
    ReadRecords(layer, layer.lmdbdata_conf(), "lmdb");
    layer.clear_lmdbdata_conf();
  } else if (layer.type() == kCharRNN) {
    ReadCharacters(layer);
  } else if (layer.type() == kRNNDummy && layer.srclayers().empty()) {
    UpgradeSampler(layer, job);
  } else if (layer.type() == kDummy && layer.dummy_conf().input()) {
    DrawSamples(layer, layer.dummy_conf().shape(), job);
    layer.clear_dummy_conf();
  }
  if (layer.store_conf().batchsize_size() < 2 ||
      std::ranges::min(layer.store_conf().batchsize()) < 1)
    return;
  int64_t total = 0;
  for (const int32_t share : layer.store_conf().batchsize()) total += share;
  RequireField(total <= INT32_MAX, "store_conf.batchsize",
               "the batch sizes add up to {}, which is too many", total);
  layer.mutable_store_conf()->clear_batchsize();
  layer.mutable_store_conf()->add_batchsize(static_cast<int32_t>(total));
}

}  // namespace

void UpgradeInputs(JobProto& job) {
  Layers& layers = *job.mutable_neuralnet()->mutable_layer();
  const auto for_each = [&](const auto& upgrade) {
    // By index, as layers may be added.
    for (int i = 0; i < layers.size(); ++i) {  // NOLINT(modernize-loop-convert)
      WithinLayer(fmt::format("neuralnet.layer[{}]", i), layers[i].name(),
                  [&] { upgrade(layers[i]); });
    }
  };
  for_each([&](LayerProto& layer) { UpgradeInput(layer, job); });
  for_each([&](LayerProto& layer) { UpgradeParser(layer, layers); });
}

}  // namespace singa
