#pragma once

// What the encoders that are transformers share.

#include "models/encoders/encoder.h"

namespace singa::models {

struct Transformer {
  int64_t width, depth, heads, inner;
  double epsilon;
  std::string activation;  ///< As ActivationOf gives it.
  double dropout, attention_dropout;
  bool drops_attended = true;  ///< Whether a dropout follows the attention.
  bool norm_first = false;     ///< Otherwise each norm follows a residual sum.
  bool qkv_bias = true;
  bool layer_scale = false;

  /// Reads the keys that BERT and ViT have in common.
  static Transformer Of(const Settings& config, double usual_dropout, double usual_epsilon = 1e-12);

  std::string Norm(const std::string& name) const;
  /// The repeated block "layers". Its weights are attention.{q,k,v,o}_proj, attention_norm,
  /// up_proj, down_proj and mlp_norm, and perhaps attention_scale and mlp_scale.
  std::string Layers() const;
  /// All the layers of an encoder of text, which end in the block "pooling" with the first token.
  /// `types` is 0 for a model without types of tokens.
  std::string OfText(const Settings& config, int64_t types, int64_t first_position = 0) const;
  /// The layers of an encoder of images, up to its last norm.
  std::string OfPatches(const Settings& config, int64_t patch_size) const;
};

std::string DropoutLayer(double ratio);
/// The layer kPreHeadLayer, which keeps the width, and its activation.
std::string PreHead(int64_t width, const std::string& activation);
/// The layers of the block "pooling" that takes the first token.
inline constexpr const char* kFirstTokenPooling =
    R"(layer { name: "first" type: kSequencePooling sequence_pooling_conf { method: kFirst } })";

/// Returns the names of the repeated block's tensors. `parts` pairs those within one of `block`.
std::vector<Encoder::Name> NamesInLayers(const std::string& block,
                                         const std::vector<Encoder::Name>& parts);
/// Adds those of BERT's embeddings.
void AddTextNames(Encoder& encoder);
/// Adds those of ViT's embeddings, last norm and head.
void AddPatchNames(Encoder& encoder);

/// BERT and RoBERTa, without their heads.
Encoder BertLike(const Settings& config, const std::string& prefix, int64_t first_position);

}  // namespace singa::models
