#pragma once

// What the files beside an imported graph say about preparing its input. The model keeps that for
// the jobs that start from it, as it takes the graph's own tensors itself.

#include <optional>

#include "io/formats/safetensors.h"
#include "singa/job.pb.h"

namespace singa {

/// Looks in the folder of `graph`, or above one that is named "onnx". Returns an input layer for
/// pictures, or one for texts, whose tokenizer it stores in `model`. With `needs_pictures`, it
/// throws InputError unless it finds the first.
std::optional<LayerProto> FindPreprocessing(const io::Path& graph, bool needs_pictures,
                                            io::TensorFile& model);

void NotePreprocessing(const LayerProto& input, io::TensorFile& model);
/// Throws InputError if the note is damaged.
std::optional<LayerProto> NotedPreprocessing(const io::TensorFile& model);

}  // namespace singa
