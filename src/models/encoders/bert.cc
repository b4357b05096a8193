#include "models/encoders/transformer.h"

namespace singa::models {

Encoder BertLike(const Settings& config, const std::string& prefix, int64_t first_position) {
  config.RequireUsual("position_embedding_type", "absolute");
  config.RequireUsual("is_decoder", false);
  config.RequireUsual("add_cross_attention", false);
  const int64_t positions = config.Size("max_position_embeddings", 512);
  if (positions <= first_position) config.Refuse("max_position_embeddings");
  Encoder encoder{.layers = Transformer::Of(config, 0.1)
                                .OfText(config, config.Size("type_vocab_size", 2), first_position),
                  .names = NamesInLayers(prefix + "encoder.layer",
                                         {{"attention.self.query", "attention.q_proj"},
                                          {"attention.self.key", "attention.k_proj"},
                                          {"attention.self.value", "attention.v_proj"},
                                          {"attention.output.dense", "attention.o_proj"},
                                          {"attention.output.LayerNorm", "attention_norm"},
                                          {"intermediate.dense", "up_proj"},
                                          {"output.dense", "down_proj"},
                                          {"output.LayerNorm", "mlp_norm"}}),
                  .prefix = prefix,
                  .max_tokens = positions - first_position};
  AddTextNames(encoder);
  return encoder;
}

Encoder Bert(const Settings& config) {
  const Transformer sizes = Transformer::Of(config, 0.1);
  Encoder encoder = BertLike(config, "bert.", 0);
  encoder.classifier = "BertForSequenceClassification";
  encoder.before_head = PreHead(sizes.width, "kTanh") +
                        DropoutLayer(config.Real("classifier_dropout", sizes.dropout));
  encoder.names.push_back({"bert.pooler.dense.*", "pre_head.*"});
  encoder.names.push_back({"classifier.*", "head.*"});
  return encoder;
}

}  // namespace singa::models
