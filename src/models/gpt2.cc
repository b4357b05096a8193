#include "core/check.h"
#include "models/family.h"

namespace singa::models {

/// Its matrices are stored as [inputs, outputs].
Architecture Gpt2(const Settings& config) {
  config.RequireUsual("scale_attn_weights", true);
  config.RequireUsual("scale_attn_by_inverse_layer_idx", false);
  config.RequireUsual("add_cross_attention", false);
  const std::string activation = config.Text("activation_function", "gelu_new");
  if (activation != "gelu_new" && activation != "gelu_pytorch_tanh" && activation != "gelu")
    config.Refuse("activation_function", "gelu, gelu_new and gelu_pytorch_tanh");
  const auto dropout = [&](const char* key) {
    return fmt::format("type: kDropout dropout_conf {{ dropout_ratio: {} }}",
                       config.Real(key, 0.1));
  };
  const int64_t width = config.Size("n_embd");
  const std::string tied = config.Flag("tie_word_embeddings", true) ? "wte.weight" : "";
  const std::string layers = fmt::format(
      R"(
    layer {{ name: "wte" type: kEmbedding
             embedding_conf {{ vocab_size: {vocabulary} feature_dim: {width} }} }}
    layer {{ name: "wpe" type: kPositionEmbedding embedding_conf {{ max_length: {positions} }} }}
    layer {{ name: "drop" {first_dropout} }}
    layer {{
      name: "h" repeat: {depth}
      layer {{ name: "input" type: kBlock }}
      layer {{ name: "ln_1" {norm} }}
      layer {{ name: "attn" type: kAttention
               attention_conf {{ num_heads: {heads} causal: true transpose: true dropout_ratio: {weights_dropout} }}
               param {{ name: "attn.c_attn.weight" }} param {{ name: "attn.c_attn.bias" }}
               param {{ name: "attn.c_proj.weight" }} param {{ name: "attn.c_proj.bias" }} }}
      layer {{ name: "attn_dropout" {dropout} }}
      layer {{ name: "attended" type: kAdd srclayers: ["attn_dropout", "input"] }}
      layer {{ name: "ln_2" {norm} }}
      layer {{
        name: "mlp"
        layer {{ name: "c_fc" type: kDense innerproduct_conf {{ num_output: {inner} transpose: true }} }}
        layer {{ name: "act" type: kGELU gelu_conf {{ approximate: {approximate} }} }}
        layer {{ name: "c_proj" type: kDense innerproduct_conf {{ num_output: {width} transpose: true }} }}
        layer {{ name: "dropout" {dropout} }}
      }}
      layer {{ name: "output" type: kAdd srclayers: ["mlp", "attended"] }}
    }}
    layer {{ name: "ln_f" {norm} }})",
      fmt::arg("vocabulary", config.Size("vocab_size")), fmt::arg("width", width),
      fmt::arg("positions", config.Size("n_positions")), fmt::arg("depth", config.Size("n_layer")),
      fmt::arg("heads", config.Size("n_head")),
      fmt::arg("inner", config.Size("n_inner", 4 * width)),
      fmt::arg("approximate", activation != "gelu"),
      fmt::arg("first_dropout", dropout("embd_pdrop")), fmt::arg("dropout", dropout("resid_pdrop")),
      fmt::arg("weights_dropout", config.Real("attn_pdrop", 0.1)),
      fmt::arg("norm", fmt::format("type: kLayerNorm norm_conf {{ epsilon: {} }}",
                                   config.Real("layer_norm_epsilon", 1e-5))));
  return {layers + HeadLayer(config.Size("vocab_size"), tied), config.Size("n_positions"), tied};
}

}  // namespace singa::models
