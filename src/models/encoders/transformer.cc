#include "models/encoders/transformer.h"

#include "core/check.h"

namespace singa::models {

Transformer Transformer::Of(const Settings& config, double usual_dropout, double usual_epsilon) {
  const int64_t width = config.Size("hidden_size", 768);
  return {.width = width,
          .depth = config.Size("num_hidden_layers", 12),
          .heads = config.Size("num_attention_heads", 12),
          .inner = config.Size("intermediate_size", 3072),
          .epsilon = config.Real("layer_norm_eps", usual_epsilon),
          .activation = ActivationOf(config, "hidden_act", "gelu"),
          .dropout = config.Real("hidden_dropout_prob", usual_dropout),
          .attention_dropout = config.Real("attention_probs_dropout_prob", usual_dropout),
          .qkv_bias = config.Flag("qkv_bias", true)};
}

std::string DropoutLayer(double ratio) {
  return fmt::format("layer {{ type: kDropout dropout_conf {{ dropout_ratio: {} }} }}\n", ratio);
}

std::string PreHead(int64_t width, const std::string& activation) {
  return fmt::format(
      R"(layer {{ name: "{}" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
         layer {{ type: {} }})",
      kPreHeadLayer, width, activation);
}

std::string Transformer::Norm(const std::string& name) const {
  return fmt::format(R"(layer {{ name: "{}" type: kLayerNorm norm_conf {{ epsilon: {} }} }})", name,
                     epsilon);
}

std::string Transformer::Layers() const {
  const auto residual = [&](const std::string& name, std::string branch) {
    if (layer_scale) {
      branch += fmt::format(R"(layer {{ name: "{}_scale" type: kOp
          op_conf {{ name: "Multiply" weight {{ name: "lambda1" shape: {} value: 1 }} }} }})",
                            name, width);
    }
    const std::string norm = Norm(name + "_norm");
    return fmt::format(R"(
        layer {{ name: "{0}_input" type: kBlock }} {1} {2} layer {{ name: "{0}_output" type: kBlock }}
        layer {{ name: "{0}_sum" type: kAdd srclayers: ["{0}_output", "{0}_input"] }} {3})",
                       name, norm_first ? norm : "", branch, norm_first ? "" : norm);
  };
  const std::string drop = dropout > 0 ? DropoutLayer(dropout) : "";
  const std::string attention = fmt::format(
      R"(layer {{ name: "attention" type: kGroupedAttention attention_conf {{ num_heads: {}
                  causal: false rotary: false bias_term: {} output_bias: true dropout_ratio: {} }} }} {})",
      heads, qkv_bias, attention_dropout, drops_attended ? drop : "");
  const std::string mlp = fmt::format(
      R"(layer {{ name: "up_proj" type: kDense innerproduct_conf {{ num_output: {} }} }}
         layer {{ name: "activation" {} }}
         layer {{ name: "down_proj" type: kDense innerproduct_conf {{ num_output: {} }} }} {})",
      inner, activation, width, drop);
  return fmt::format(R"(layer {{ name: "layers" repeat: {} {} {} }})", depth,
                     residual("attention", attention), residual("mlp", mlp));
}

std::string Transformer::OfText(const Settings& config, int64_t types,
                                int64_t first_position) const {
  const auto embedding = [&](const char* name, const char* field, int64_t entries) {
    return fmt::format(R"(layer {{ name: "{}" type: kEmbedding srclayers: "data:{}"
                                   embedding_conf {{ vocab_size: {} feature_dim: {} }} }})",
                       name, field, entries, width);
  };
  std::string layers = embedding("word_embeddings", "ids", config.Size("vocab_size"));
  if (types > 0) {
    layers += embedding("token_type_embeddings", "types", types) +
              R"(layer { type: kAdd srclayers: ["word_embeddings", "token_type_embeddings"] })";
  }
  return fmt::format(
      R"({} layer {{ name: "position_embeddings" type: kPositionEmbedding
                     embedding_conf {{ max_length: {} first_position: {} }} }}
         {} {} {} layer {{ name: "pooling" {} }})",
      layers, config.Size("max_position_embeddings", 512), first_position, Norm("embeddings_norm"),
      DropoutLayer(dropout), Layers(), kFirstTokenPooling);
}

std::string Transformer::OfPatches(const Settings& config, int64_t patch_size) const {
  const int64_t side = config.Size("image_size", 224) / patch_size;
  return fmt::format(
      R"(layer {{ name: "projection" type: kConvolution
                  convolution_conf {{ num_filters: {0} kernel: {1} stride: {1} }} }}
         layer {{ name: "embeddings" type: kPatchTokens embedding_conf {{ max_length: {2} }} }}
         {3} {4} {5})",
      width, patch_size, 1 + side * side, dropout > 0 ? DropoutLayer(dropout) : "", Layers(),
      Norm("norm"));
}

std::vector<Encoder::Name> NamesInLayers(const std::string& block,
                                         const std::vector<Encoder::Name>& parts) {
  std::vector<Encoder::Name> names;
  names.reserve(parts.size());
  for (const auto& [published, own] : parts)
    names.push_back({fmt::format("{}.*.{}.*", block, published), "model.layers.*." + own + ".*"});
  return names;
}

void AddTextNames(Encoder& encoder) {
  const std::string embeddings = encoder.prefix + "embeddings.";
  encoder.names.push_back({embeddings + "*_embeddings.weight", "model.*_embeddings.weight"});
  encoder.names.push_back({embeddings + "LayerNorm.*", "model.embeddings_norm.*"});
}

void AddPatchNames(Encoder& encoder) {
  const std::string embeddings = encoder.prefix + "embeddings.";
  encoder.names.insert(encoder.names.end(),
                       {{embeddings + "patch_embeddings.projection.*", "model.projection.*"},
                        {embeddings + "*", "model.embeddings.*"},
                        {encoder.prefix + "layernorm.*", "model.norm.*"},
                        {"classifier.*", "head.*"}});
}

}  // namespace singa::models
