#pragma once

// A published encoder as a model of singa's. Every failure is an InputError.

#include "io/model_folder.h"
#include "models/encoders/encoder.h"
#include "singa/job.pb.h"

namespace singa::models {

/// Returns its job: an input "data" with its preprocessing and the names of its classes, its block,
/// and if it is a classifier its head and a loss. It reads no weights.
JobProto DescribeEncoder(const io::ModelFolder& folder, const Settings& config,
                         const Encoder& encoder);

/// Returns its weights, by the names of that job's parameters. One that has no place there is an
/// error, unless it is known to serve only pretraining.
io::TensorFile ReadEncoderParams(const io::ModelFolder& folder, const Settings& config,
                                 const Encoder& encoder);

/// Returns the family of the model that a block has started from, or nothing for a language model.
std::optional<Encoder> EncoderIn(const LayerProto& block);

/// Parses top-level layers, and names those that have no name.
NetProto ParseLayers(const std::string& layers, const std::string& source);

}  // namespace singa::models
