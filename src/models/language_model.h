#pragma once

#include "io/model_folder.h"
#include "models/settings.h"
#include "singa/job.pb.h"

namespace singa::models {

/// Returns the job of a published language model, as a model of singa's would store it: an input
/// "data" with its template and special tokens, its block, and a loss. It reads no weights.
JobProto DescribeLanguageModel(const io::ModelFolder& folder, const Settings& config);

/// Has `conf` take the template, the special tokens and the end tokens that the folder has.
void TakeChatSettings(const io::ModelFolder& folder, TextProto& conf);

/// Returns its weights, by the names of the block's parameters.
io::TensorFile ReadLanguageParams(const io::ModelFolder& folder, const Settings& config);

}  // namespace singa::models
