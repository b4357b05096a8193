#include "models/encoders/transformer.h"

namespace singa::models {

Encoder Vit(const Settings& config) {
  Transformer sizes = Transformer::Of(config, 0);
  sizes.norm_first = true;
  const int64_t patch_size = config.Size("patch_size", 16);
  Encoder encoder{.layers = sizes.OfPatches(config, patch_size) + kFirstTokenPooling,
                  .names = NamesInLayers("vit.encoder.layer",
                                         {{"attention.attention.query", "attention.q_proj"},
                                          {"attention.attention.key", "attention.k_proj"},
                                          {"attention.attention.value", "attention.v_proj"},
                                          {"attention.output.dense", "attention.o_proj"},
                                          {"layernorm_before", "attention_norm"},
                                          {"intermediate.dense", "up_proj"},
                                          {"output.dense", "down_proj"},
                                          {"layernorm_after", "mlp_norm"}}),
                  .classifier = "ViTForImageClassification",
                  .prefix = "vit.",
                  .patch_size = patch_size};
  AddPatchNames(encoder);
  return encoder;
}

}  // namespace singa::models
