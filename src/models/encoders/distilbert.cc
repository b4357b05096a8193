#include "models/encoders/transformer.h"

namespace singa::models {

Encoder DistilBert(const Settings& config) {
  const Transformer sizes{.width = config.Size("dim", 768),
                          .depth = config.Size("n_layers", 6),
                          .heads = config.Size("n_heads", 12),
                          .inner = config.Size("hidden_dim", 3072),
                          .epsilon = 1e-12,
                          .activation = ActivationOf(config, "activation", "gelu"),
                          .dropout = config.Real("dropout", 0.1),
                          .attention_dropout = config.Real("attention_dropout", 0.1),
                          .drops_attended = false};
  Encoder encoder{.layers = sizes.OfText(config, 0),
                  .names = NamesInLayers("distilbert.transformer.layer",
                                         {{"attention.q_lin", "attention.q_proj"},
                                          {"attention.k_lin", "attention.k_proj"},
                                          {"attention.v_lin", "attention.v_proj"},
                                          {"attention.out_lin", "attention.o_proj"},
                                          {"sa_layer_norm", "attention_norm"},
                                          {"ffn.lin1", "up_proj"},
                                          {"ffn.lin2", "down_proj"},
                                          {"output_layer_norm", "mlp_norm"}}),
                  .classifier = "DistilBertForSequenceClassification",
                  .prefix = "distilbert.",
                  .before_head = PreHead(sizes.width, "kReLU") +
                                 DropoutLayer(config.Real("seq_classif_dropout", 0.2)),
                  .max_tokens = config.Size("max_position_embeddings", 512)};
  AddTextNames(encoder);
  encoder.names.push_back({"pre_classifier.*", "pre_head.*"});
  encoder.names.push_back({"classifier.*", "head.*"});
  return encoder;
}

}  // namespace singa::models
