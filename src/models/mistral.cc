#include "models/family.h"

namespace singa::models {

/// Llama with a sliding window, unless config.json sets that to null.
Architecture Mistral(const Settings& config) {
  config.RequireUsual("layer_types", nullptr);
  const int64_t unwritten = config.json().contains("sliding_window") ? 0 : 4096;
  return LlamaLike(config, {.context_length = 131072,
                            .kv_heads = 8,
                            .window = config.Size("sliding_window", unwritten)});
}

}  // namespace singa::models
