#pragma once

// The families of published language models. Each has a file that builds any size from a
// config.json, with parameters that are named as transformers names them.

#include <string>

#include "io/formats/safetensors.h"
#include "models/settings.h"

namespace singa::models {

/// The block that holds a published model. Its name starts those of the parameters.
inline constexpr const char* kModelBlock = "model";
/// The name of a head that is not tied to the embedding.
inline constexpr const char* kHeadWeight = "lm_head.weight";

struct Architecture {
  std::string layers;  ///< Those of the block, as in a job.
  int64_t context_length = 0;
  /// The name of the embedding's weight if the head uses that too. Otherwise it is empty.
  std::string tied_weight = {};
};

Architecture Llama(const Settings& config);
Architecture Mistral(const Settings& config);
Architecture Qwen2(const Settings& config);
Architecture Qwen3(const Settings& config);
Architecture Gpt2(const Settings& config);

/// What tells Llama's relatives apart.
struct LlamaVariant {
  int64_t context_length = 2048;  ///< This and the next two are for a config.json without them.
  std::optional<int64_t> kv_heads = {}, head_size = {};
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool qk_norm = false;
  int64_t window = 0;
};
Architecture LlamaLike(const Settings& config, const LlamaVariant& variant);
/// The sliding window of Qwen2 and Qwen3, or 0.
int64_t QwenWindow(const Settings& config);
/// The last layer, which uses that parameter of the block if `tied_weight` is not empty.
std::string HeadLayer(int64_t vocabulary, const std::string& tied_weight);

/// Chooses the family by the model_type. Throws InputError for a family or a setting that singa
/// lacks.
Architecture ArchitectureOf(const Settings& config);

/// Returns the name that the block has for a tensor of a published file, which may be that of a
/// model with a head or without.
std::string ParamNameFor(std::string tensor);
/// Gives a published file's tensors those names, and drops the buffers that are no parameters.
void NameAsParams(io::TensorFile& file);

}  // namespace singa::models
