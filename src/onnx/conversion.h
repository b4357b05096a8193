#pragma once

// What importing and exporting have in common.

#include <memory>
#include <span>
#include <string>

#include "io/formats/safetensors.h"
#include "ops/onnx/graph.h"
#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa::onnx {

inline constexpr const char* kProducer = "singa";

/// The net that predicts, with no layer fused and no value in its parameters. `file` has the
/// statistics of its inputs. Throws InputError.
std::shared_ptr<NeuralNet> ShapeOnlyNetOf(const Job& job, const io::TensorFile& file);

/// Throws InputError if `result` has no name, is a folder, is one of `inputs` by any name, or is a
/// file of another kind than `kind`, which `is_of_kind` recognises.
void RequireFreshResult(const io::Path& result, std::span<const io::Path> inputs,
                        std::string_view kind, bool (*is_of_kind)(const io::Path&));
/// Durably, and with the folders that are missing.
void WriteResult(const io::Path& result, std::string_view bytes);

/// They are a JSON array in the metadata.
void SetClassNames(const Names& names, Graph& graph);
/// Throws InputError if that is damaged.
Names ClassNamesOf(const Graph& graph);

/// The input's pixel_range and channel_order, which the metadata has as text.
void SetPixelFormat(const LayerProto& input, Graph& graph);
/// Throws InputError if that is damaged.
void TakePixelFormat(const Graph& graph, LayerProto& input);

}  // namespace singa::onnx
