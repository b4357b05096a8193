#include "net/input/complete_inputs.h"

#include "data/catalog.h"
#include "data/format.h"
#include "data/open_input.h"
#include "data/table/text_table.h"
#include "net/passes/passes.h"

namespace singa {

void CompleteInputs(NetProto& proto, const NeuralNet& net) {
  for (LayerProto& layer : *proto.mutable_layer()) {
    if (data::IsText(layer)) {
      layer = net.setup().data->Fitted(layer);
      const auto vocabulary = net.setup().data->VocabularyOf(layer);
      if (data::HasRowsOfText(layer)) {
        layer.mutable_text_conf()->clear_tokenizer_path();  // The catalog has it, as a model will.
      } else if (vocabulary) {
        data::WriteVocabulary(*vocabulary, *layer.mutable_text_conf());
      }
      continue;
    }
    if (!IsInput(layer)) continue;
    const auto dataset = net.setup().data->Find(layer);
    layer = net.setup().data->Fitted(layer);
    if (data::TokenizesTable(layer)) data::CompleteTextTable(layer);
    if (!layer.store_conf().shape().empty() || data::HasOnlyFields(layer)) continue;
    Shape shape = WholeLayersOf(net).front()->shape().Sample();
    for (const Layer* twin : WholeLayersOf(net)) {
      if (twin->role() == LayerRole::kData && twin->name() == layer.name())
        shape = twin->shape().Sample();
    }
    if (dataset) shape = SampleShape(layer, dataset.get());
    for (const int64_t size : shape)
      layer.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
  }
}

}  // namespace singa
