#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "config/queries.h"
#include "config/reading.h"
#include "data/format.h"
#include "data/scaling.h"
#include "io/formats/delimited_text.h"

namespace singa {
namespace {

/// The origins of the layers that a text with labels flows into. Those labels are its next tokens.
std::set<std::string> ReadersOfLabelledText(const NetProto& net, NetPhase phase) {
  const LayerSpecs specs = ExpandIfSound(net, phase);
  std::set<std::string> names;
  std::set<std::string> origins;
  const auto reached = [&](const SourceName& source) { return names.contains(source.layer); };
  for (size_t before = SIZE_MAX; before != names.size();) {
    before = names.size();
    for (const LayerSpec& spec : specs) {
      const bool text = data::IsText(spec.proto) && spec.proto.store_conf().has_label();
      if (!text && std::ranges::none_of(spec.sources, reached)) continue;
      names.insert(spec.proto.name());
      origins.insert("." + spec.place.origin);
    }
  }
  return origins;
}

void SettleCausal(NetProto& net) {
  if (std::ranges::none_of(net.layer(), data::IsText)) return;
  std::set<std::string> readers;
  for (const NetPhase phase : kPhases) readers.merge(ReadersOfLabelledText(net, phase));
  ForEachLayer(net, "", [&](LayerProto& layer, const std::string& path) {
    if (BuiltinKindOf(layer).attends && !layer.attention_conf().has_causal() &&
        readers.contains(path))
      layer.mutable_attention_conf()->set_causal(true);
  });
}

/// A state that is carried into a shuffled window would come from an unrelated one.
void SettleContiguous(NetProto& net) {
  bool carries = false;
  ForEachTrainingLayer(net, "", [&](const LayerProto& layer, const std::string&) {
    carries = carries || layer.recurrent_conf().carry_state();
  });
  for (LayerProto& layer : *net.mutable_layer()) {
    if (carries && data::IsRunningText(layer) && InPhase(layer, kTrain) &&
        !layer.text_conf().has_contiguous())
      layer.mutable_text_conf()->set_contiguous(true);
  }
}

void FollowTrainingInput(const LayerProto& trained, LayerProto& input) {
  if (!data::HasScaling(trained) || !data::HasScaling(input)) return;
  data::TakeScaling(trained.store_conf(), *input.mutable_store_conf());
  if (input.type() == trained.type() && data::FormatIs(input, &data::DataFormat::guesses_axes) &&
      input.store_conf().shape().empty())
    *input.mutable_store_conf()->mutable_shape() = trained.store_conf().shape();
}

/// No name has a comma, so "q_proj,v_proj" is two of them.
void SplitAtCommas(google::protobuf::RepeatedPtrField<std::string>& names) {
  for (const std::string& written : std::exchange(names, {})) {
    for (const auto& part : std::views::split(written, ','))
      names.Add(std::string(io::Trimmed(std::string_view(part.begin(), part.end()))));
  }
}

void SettleLora(const WeightsProto& weights, LoraProto& conf) {
  if (conf.train_fully().empty()) *conf.mutable_train_fully() = weights.fresh();
  SplitAtCommas(*conf.mutable_targets());
  SplitAtCommas(*conf.mutable_train_fully());
}

}  // namespace

void SettleDefaults(JobProto& job) {
  NetProto& net = *job.mutable_neuralnet();
  if (job.has_lora_conf()) SettleLora(job.weights_conf(), *job.mutable_lora_conf());
  SettleFields(net);
  SettleCausal(net);
  SettleContiguous(net);
  for (LayerProto& input : *net.mutable_layer()) {
    if (!IsInput(input) || InPhase(input, kTrain)) continue;
    if (const LayerProto* trained = TrainingInputFor(net, input.name()))
      FollowTrainingInput(*trained, input);
  }
}

}  // namespace singa
