#pragma once

// How a published model prepares its images, between its own files and an input layer. Every
// failure is an InputError.

#include "io/model_folder.h"
#include "models/settings.h"
#include "singa/core/shape.h"
#include "singa/job.pb.h"

namespace singa::models {

/// From the preprocessor_config.json of transformers. `config` is the model's config.json.
void TakeProcessor(const Settings& processor, const Settings& config, LayerProto& input);
/// From the pretrained_cfg of timm.
void TakePretrainedCfg(const Settings& cfg, LayerProto& input);
/// Returns an input layer from whichever of those the folder has.
LayerProto PictureInputFor(const io::ModelFolder& folder);
/// Returns the input layer of a model that has a tokenizer instead.
LayerProto TokenizedTableInput();

/// From the mean and the deviation of pixels from 0 to 1. Either may be empty.
void ScalePixels(std::span<const float> mean, std::span<const float> deviation, LayerProto& input);

/// Returns [channels, height, width] for a net's samples, whose channels may also be last.
Shape AsPlanes(const Shape& sample);
/// The fields of a layer that gives such a net its pictures.
inline constexpr const char* kChannelsLastLayer =
    R"(type: kOp op_conf { name: "Permute" attribute { name: "order" value: [0, 2, 3, 1] } })";

/// The reverse of the first two, for the input of a model, which has its shape. `source` names that
/// in errors.
nlohmann::json ProcessorOf(const LayerProto& input, const std::string& source);
nlohmann::json PretrainedCfgOf(const LayerProto& input, const std::string& source);

}  // namespace singa::models
