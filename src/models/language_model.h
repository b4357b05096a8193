#pragma once

#include "io/model_folder.h"
#include "singa/job.pb.h"

namespace singa::models {

/// Returns the job of a published language model, as a model of singa's would store it: an input
/// "data" with its template and special tokens, its block, and a loss. It reads no weights.
JobProto DescribeLanguageModel(const io::ModelFolder& folder);

/// Has `conf` take the template, the special tokens and the end tokens that the folder has.
void TakeChatSettings(const io::ModelFolder& folder, TextProto& conf);

/// Returns its tokenizer.json, or nothing if it has none.
std::optional<std::string> FindTokenizer(const io::ModelFolder& folder);

/// Returns its weights, by the names of the block's parameters.
io::TensorFile ReadParams(const io::ModelFolder& folder);

/// Whether the job's layer is yet to be replaced by a published model's.
bool IsUnexpandedModel(const LayerProto& layer);
/// Makes that layer a block with the layers of `block`.
void ExpandModel(LayerProto& layer, const LayerProto& block);

}  // namespace singa::models
