#pragma once

// Any published model as one of singa's. Every failure is an InputError.

#include "io/model_folder.h"
#include "models/settings.h"
#include "singa/job.pb.h"

namespace singa::models {

/// Returns the job of a language model or an encoder. It reads no weights.
JobProto DescribePublished(const io::ModelFolder& folder);
/// Returns its weights, by the names of that job's parameters.
io::TensorFile ReadParams(const io::ModelFolder& folder);
/// Returns its tokenizer.json, or nothing if it has none.
std::optional<std::string> FindTokenizer(const io::ModelFolder& folder);

/// Returns one of its JSON files, or nothing if it has none of that name.
std::optional<Settings> FindSettings(const io::ModelFolder& folder, const std::string& file);
/// The same for a file that it must have.
Settings SettingsOf(const io::ModelFolder& folder, const std::string& file);

/// Returns such a file without what may be a path of the machine that has saved it.
std::string ForStoring(const Settings& settings);
/// Writes into the model's block what it has been built from.
void SetOrigin(const io::ModelFolder& folder, const Settings& config, LayerProto& block);

/// Whether the job's layer is yet to be replaced by a published model's.
bool IsUnexpandedModel(const LayerProto& layer);
/// Makes that layer a block with the layers of `block`, changed as its pretrained_conf asks. Throws
/// FieldError within the layer.
void ExpandModel(LayerProto& layer, const LayerProto& block);

}  // namespace singa::models
