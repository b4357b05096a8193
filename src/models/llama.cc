#include "core/check.h"
#include "models/family.h"

namespace singa::models {
namespace {

/// Returns the fields of a RopeProto.
std::string RopeOf(const Settings& config) {
  const Settings rope =
      config.Object(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const Settings* each : {&config, &rope}) each->RequireUsual("partial_rotary_factor", 1);
  std::string theta =
      fmt::format("theta: {}", rope.Real("rope_theta", config.Real("rope_theta", 10000)));
  const std::string key = rope.Has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.Text(key, "default");
  if (type == "default") return theta;
  if (type == "linear") return fmt::format("{} factor: {}", theta, rope.Real("factor"));
  if (type != "llama3") rope.Refuse(key, "default, linear and llama3");
  return fmt::format("{} factor: {} original_length: {} low_turns: {} high_turns: {}", theta,
                     rope.Real("factor"), rope.Size("original_max_position_embeddings"),
                     rope.Real("low_freq_factor"), rope.Real("high_freq_factor"));
}

/// Returns the fields of an AttentionProto.
std::string AttentionOf(const Settings& config, const LlamaVariant& variant, double epsilon) {
  const int64_t heads = config.Size("num_attention_heads");
  const bool all_heads = config.json().contains("num_key_value_heads") || !variant.kv_heads;
  std::string fields = fmt::format(
      "num_heads: {} num_kv_heads: {} head_size: {} causal: true bias_term: {} output_bias: {} "
      "dropout_ratio: {} rope {{ {} }}",
      heads, config.Size("num_key_value_heads", all_heads ? heads : variant.kv_heads),
      config.Size("head_dim", variant.head_size.value_or(config.Size("hidden_size") / heads)),
      variant.qkv_bias, variant.output_bias, config.Real("attention_dropout", 0), RopeOf(config));
  if (variant.qk_norm) fields += fmt::format(" qk_norm_epsilon: {}", epsilon);
  if (variant.window > 0) fields += fmt::format(" window: {}", variant.window);
  return fields;
}

}  // namespace

Architecture LlamaLike(const Settings& config, const LlamaVariant& variant) {
  config.RequireUsual("hidden_act", "silu");
  const double epsilon = config.Real("rms_norm_eps", 1e-6);
  const std::string tied = config.Flag("tie_word_embeddings", false) ? "embed_tokens.weight" : "";
  const std::string layers = fmt::format(
      R"(
    layer {{ name: "embed_tokens" type: kEmbedding
             embedding_conf {{ vocab_size: {vocabulary} feature_dim: {width} }} }}
    layer {{
      name: "layers" repeat: {depth}
      layer {{ name: "input" type: kBlock }}
      layer {{ name: "input_layernorm" {norm} }}
      layer {{ name: "self_attn" type: kGroupedAttention attention_conf {{ {attention} }} }}
      layer {{ name: "attended" type: kAdd srclayers: ["self_attn", "input"] }}
      layer {{ name: "post_attention_layernorm" {norm} }}
      layer {{
        name: "mlp"
        layer {{ name: "gate_proj" {dense} num_output: {inner} }} }}
        layer {{ name: "up_proj" srclayers: "post_attention_layernorm" {dense} num_output: {inner} }} }}
        layer {{ name: "swiglu" type: kSwiGLU srclayers: ["gate_proj", "up_proj"] }}
        layer {{ name: "down_proj" {dense} num_output: {width} }} }}
      }}
      layer {{ name: "output" type: kAdd srclayers: ["mlp", "attended"] }}
    }}
    layer {{ name: "norm" {norm} }})",
      fmt::arg("vocabulary", config.Size("vocab_size")),
      fmt::arg("width", config.Size("hidden_size")),
      fmt::arg("depth", config.Size("num_hidden_layers")),
      fmt::arg("inner", config.Size("intermediate_size")),
      fmt::arg("norm", fmt::format("type: kRMSNorm norm_conf {{ epsilon: {} }}", epsilon)),
      fmt::arg("dense",
               fmt::format("type: kDense innerproduct_conf {{ bias_term: {}", variant.mlp_bias)),
      fmt::arg("attention", AttentionOf(config, variant, epsilon)));
  return {layers + HeadLayer(config.Size("vocab_size"), tied),
          config.Size("max_position_embeddings", variant.context_length), tied};
}

Architecture Llama(const Settings& config) {
  const bool biased = config.Flag("attention_bias", false);
  return LlamaLike(
      config,
      {.qkv_bias = biased, .output_bias = biased, .mlp_bias = config.Flag("mlp_bias", false)});
}

}  // namespace singa::models
