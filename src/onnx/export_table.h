#pragma once

// The nodes that encode a table's columns, as RowEncoder does.

#include "data/dataset.h"
#include "onnx/net_exporter.h"
#include "onnx/trace.h"
#include "singa/job.pb.h"

namespace singa::onnx {

/// The tensors that stand for a table in a graph.
struct TableNames {
  std::string rows;                    ///< Encoded.
  Names columns = {};                  ///< The inputs, of which a forecast's window is the first.
  std::string level = {}, scale = {};  ///< Of that window.
};

/// Adds an input of so many rows for each column.
TableNames WriteColumns(NetExporter& out, const TableProto& conf, int64_t rows);

/// Made-up cells of a table, and what singa makes of them.
struct MadeUpRows {
  Tensors numbers;
  std::map<std::string, Names> strings;
  Floats samples;
  std::vector<data::WindowScale> windows;
};
MadeUpRows MakeUpRows(const TableProto& conf, const Names& columns, int64_t rows);

}  // namespace singa::onnx
