#include "run/net_notices.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/fields.h"
#include "data/format.h"
#include "net/input/input_layer.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"

namespace singa {
namespace {

std::string Notice(const Job& job, const Layer& layer, const std::string& message) {
  return About(job, layer) + ": " + message;
}

void NoteUnreadLayers(const Job& job, const NeuralNet& net, std::vector<std::string>& notices) {
  for (const Layer* layer : WholeLayersOf(net)) {
    if (layer->role() == LayerRole::kNeuron && layer->dstlayers().empty()) {
      notices.push_back(
          Notice(job, *layer, "nothing reads its output, so it has no effect on training"));
    }
  }
}

/// A text's labels are its next tokens, and it has no padding.
void NoteMisreadText(const Job& job, const NeuralNet& net, std::vector<std::string>& notices) {
  const auto is_text = [](const Layer* layer) { return data::IsText(layer->ToProto()); };
  for (const Layer* layer : WholeLayersOf(net)) {
    const LayerProto& proto = layer->ToProto();
    if (!BuiltinKindOf(proto).takes_padding) continue;
    const Layer* const origin = &OriginOf(*layer);
    const bool labelled = is_text(origin) && dynamic_cast<const InputLayer&>(*origin).has_labels();
    Require(!labelled || !proto.recurrent_conf().bidirectional(),
            "{}: it would see the later tokens of the text, which are its labels; remove "
            "`bidirectional`",
            About(job, *layer));
    if (labelled && BuiltinKindOf(proto).attends && !proto.attention_conf().causal()) {
      notices.push_back(
          Notice(job, *layer, "with `causal: false` it sees later tokens, which are the labels"));
    }
    if (layer->srclayers().size() > 1 && is_text(layer->srclayers()[1])) {
      notices.push_back(Notice(job, *layer,
                               "it takes token 0 of the text for padding; a kTextInput needs no "
                               "second source"));
    }
  }
}

/// Returns a layer whose weights multiply that output as it is, or null.
const Layer* FindWeightsOn(const Layer& source, size_t output) {
  for (const Layer* reader : source.dstlayers()) {
    bool reads = false;
    for (size_t i = 0; i < reader->srclayers().size(); ++i)
      reads |= reader->srclayers()[i] == &source && reader->state().source_outputs[i] == output;
    const LayerProto& proto = reader->ToProto();
    if (!reads) continue;
    if (BuiltinKindOf(proto).multiplies || proto.has_recurrent_conf()) return reader;
    const bool passes = proto.has_concate_conf() || proto.has_dropout_conf();
    if (const Layer* const found = passes ? FindWeightsOn(*reader, 0) : nullptr) return found;
  }
  return nullptr;
}

/// The median magnitude of a field's largest value, over a few hundred samples.
float TypicalSizeOf(const data::Dataset& dataset, const InputField& field) {
  constexpr int64_t kLookedAt = 256;
  std::vector<std::byte> bytes(data::BytesOf(field.spec()));
  std::vector<float> sizes;
  for (int64_t row = 0; row < dataset.info().size; row += 1 + dataset.info().size / kLookedAt) {
    dataset.ReadField(row, field.number(), bytes);
    const auto [low, high] = std::ranges::minmax(data::As<float>(bytes));
    sizes.push_back(std::max(-low, high));
  }
  std::ranges::sort(sizes);
  return sizes[sizes.size() / 2];
}

/// New weights are drawn, and stepped, for values of about 1. Those of a model may suit others.
void RequireScaledFields(const Job& job, const NeuralNet& net) {
  constexpr float kLargest = 300;
  if (!job.proto().checkpoint_path().empty()) return;
  for (const Layer* layer : WholeLayersOf(net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input == nullptr || input->dataset()->info().generated) continue;
    for (const InputField& field : input->fields()) {
      const Layer* const reader =
          field.spec().integer ? nullptr : FindWeightsOn(*input, field.output());
      const float size = reader != nullptr ? TypicalSizeOf(*input->dataset(), field) : 0;
      if (size <= kLargest) continue;
      Fail(
          "{}: \"{}\" has values of about {:.3g}, and new weights cannot learn from such large "
          "ones; scale them in the data, or have this layer read them from layer {{ type: "
          "kBatchNorm srclayers: \"{}\" }}",
          About(job, *reader), field.name(), size, field.name());
    }
  }
}

/// Compares the inputs of two nets in their order.
void NoteOtherScaling(const Job& job, const NeuralNet& train_net, const NeuralNet& net,
                      std::vector<std::string>& notices) {
  const auto scaling = [](const Layer& input) {
    const StoreProto& store = input.ToProto().store_conf();
    return std::tuple(std::vector(store.mean_value().begin(), store.mean_value().end()),
                      std::vector(store.std_value().begin(), store.std_value().end()),
                      store.mean_file(), store.std_file());
  };
  for (size_t i = 0; i < std::min(WholeLayersOf(train_net).size(), WholeLayersOf(net).size());
       ++i) {
    const Layer& trained = *WholeLayersOf(train_net)[i];
    const Layer& input = *WholeLayersOf(net)[i];
    if (trained.role() == LayerRole::kData && input.role() == LayerRole::kData &&
        scaling(trained) != scaling(input)) {
      notices.push_back(
          Notice(job, input,
                 "its mean and std are not those of the training input, so the net will be "
                 "evaluated, and may predict, on other values than it learns from"));
    }
  }
}

}  // namespace

std::string About(const Job& job, const Layer& layer) {
  return fmt::format("{}: layer \"{}\"",
                     job.Locate(JoinPath("neuralnet", layer.state().place.origin)), layer.name());
}

void NoteData(const NeuralNet& net, std::vector<std::string>& notices) {
  for (const Layer* layer : WholeLayersOf(net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input == nullptr || input->dataset() == nullptr) continue;
    for (const std::string& notice : input->dataset()->info().notices) {
      if (std::ranges::count(notices, notice) == 0) notices.push_back(notice);
    }
  }
}

void NoteNets(const Job& job, const NeuralNet& train_net,
              std::initializer_list<const NeuralNet*> evaluations,
              std::vector<std::string>& notices) {
  NoteUnreadLayers(job, train_net, notices);
  NoteMisreadText(job, train_net, notices);
  RequireScaledFields(job, train_net);
  NoteData(train_net, notices);
  for (const NeuralNet* net : evaluations) {
    if (net != nullptr) NoteData(*net, notices);
  }
  for (const NeuralNet* net : evaluations) {
    if (net != nullptr) NoteOtherScaling(job, train_net, *net, notices);
  }
}

}  // namespace singa
