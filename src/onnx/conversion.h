#pragma once

// What importing and exporting have in common.

#include <memory>
#include <span>
#include <string>

#include "io/formats/safetensors.h"
#include "net/param_store.h"
#include "ops/onnx/graph.h"
#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa::onnx {

/// These keys of the metadata have a table's conf, and the name of the tensor of its encoded rows.
inline constexpr const char* kTableKey = "singa.table_conf";
inline constexpr const char* kEncodedRowsKey = "singa.encoded_rows";

/// Such as "data: float [batch, 28]".
std::string Summarize(const Port& port);

/// The net that predicts, with no layer fused and no value in its parameters. `file` has the
/// statistics of its inputs. A batch size of 0 means the job's. Throws InputError.
std::shared_ptr<NeuralNet> ShapeOnlyNetOf(
    const Job& job, const io::TensorFile& file, int64_t batch_size = 0,
    std::shared_ptr<ParamStore> params = std::make_shared<ParamStore>());

/// Throws InputError if `result` has no name, is a folder, is one of `inputs` by any name, or is a
/// file of another kind than `kind`, which `is_of_kind` recognises.
void RequireFreshResult(const io::Path& result, std::span<const io::Path> inputs,
                        std::string_view kind, bool (*is_of_kind)(const io::Path&));

/// They are a JSON array in the metadata.
void SetClassNames(const Names& names, Graph& graph);
/// Throws InputError if that is damaged.
Names ClassNamesOf(const Graph& graph);

/// The input's pixel_range and channel_order, which the metadata has as text.
void SetPixelFormat(const LayerProto& input, Graph& graph);
/// Throws InputError if that is damaged.
void TakePixelFormat(const Graph& graph, LayerProto& input);

}  // namespace singa::onnx
