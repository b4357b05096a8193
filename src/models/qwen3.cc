#include "models/family.h"

namespace singa::models {

/// Llama with a norm on each head's queries and keys, and heads of a size of their own.
Architecture Qwen3(const Settings& config) {
  const bool biased = config.Flag("attention_bias", false);
  return LlamaLike(config, {.context_length = 32768,
                            .kv_heads = 32,
                            .head_size = 128,
                            .qkv_bias = biased,
                            .output_bias = biased,
                            .qk_norm = true,
                            .window = QwenWindow(config)});
}

}  // namespace singa::models
