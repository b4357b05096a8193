#include "models/encoders/transformer.h"

namespace singa::models {

/// Its features are the class token and the mean of the patches.
Encoder Dinov2(const Settings& config) {
  config.RequireUsual("use_swiglu_ffn", false);
  Transformer sizes = Transformer::Of(config, 0, 1e-6);
  sizes.inner =
      static_cast<int64_t>(static_cast<double>(sizes.width) * config.Real("mlp_ratio", 4));
  sizes.norm_first = sizes.layer_scale = true;
  const int64_t patch_size = config.Size("patch_size", 14);
  Encoder encoder{.layers = sizes.OfPatches(config, patch_size) + kFirstTokenPooling + R"(
          layer { name: "mean" type: kSequencePooling srclayers: "norm" sequence_pooling_conf { skip: 1 } }
          layer { type: kConcate srclayers: ["first", "mean"] concate_conf { concate_dim: 1 } })",
                  .names = NamesInLayers("dinov2.encoder.layer",
                                         {{"attention.attention.query", "attention.q_proj"},
                                          {"attention.attention.key", "attention.k_proj"},
                                          {"attention.attention.value", "attention.v_proj"},
                                          {"attention.output.dense", "attention.o_proj"},
                                          {"norm1", "attention_norm"},
                                          {"layer_scale1", "attention_scale"},
                                          {"mlp.fc1", "up_proj"},
                                          {"mlp.fc2", "down_proj"},
                                          {"norm2", "mlp_norm"},
                                          {"layer_scale2", "mlp_scale"}}),
                  .classifier = "Dinov2ForImageClassification",
                  .prefix = "dinov2.",
                  .patch_size = patch_size};
  AddPatchNames(encoder);
  return encoder;
}

}  // namespace singa::models
