#include <algorithm>

#include "models/family.h"

namespace singa::models {

/// The layers from max_window_layers on slide, unless layer_types lists them.
int64_t QwenWindow(const Settings& config) {
  if (!config.Flag("use_sliding_window", false) || !config.Has("sliding_window")) return 0;
  const int64_t depth = config.Size("num_hidden_layers");
  const nlohmann::json types = config.json().value("layer_types", nlohmann::json());
  const double full =
      types.is_array()
          ? static_cast<double>(std::count(types.begin(), types.end(), "full_attention"))
          : config.Real("max_window_layers", 28);
  if (full >= static_cast<double>(depth)) return 0;
  if (full > 0) config.Refuse("use_sliding_window", "a window in all the layers or in none");
  return config.Size("sliding_window");
}

/// Llama with biases on the queries, keys and values.
Architecture Qwen2(const Settings& config) {
  config.RequireUsual("dual_chunk_attention_config", nullptr);
  return LlamaLike(
      config,
      {.context_length = 32768, .kv_heads = 32, .qkv_bias = true, .window = QwenWindow(config)});
}

}  // namespace singa::models
