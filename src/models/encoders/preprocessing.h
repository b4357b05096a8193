#pragma once

// How a published model prepares its images, between its own files and an input layer. Every
// failure is an InputError.

#include "models/settings.h"
#include "singa/job.pb.h"

namespace singa::models {

/// From the preprocessor_config.json of transformers. `config` is the model's config.json.
void TakeProcessor(const Settings& processor, const Settings& config, LayerProto& input);
/// From the pretrained_cfg of timm.
void TakePretrainedCfg(const Settings& cfg, LayerProto& input);

/// The reverse, for the input of a model, which has its shape. `source` names that in errors.
nlohmann::json ProcessorOf(const LayerProto& input, const std::string& source);
nlohmann::json PretrainedCfgOf(const LayerProto& input, const std::string& source);

}  // namespace singa::models
