#pragma once

#include <variant>

#include "ops/kernels/attention.h"
#include "ops/kernels/cell.h"
#include "ops/kernels/layer_norm.h"
#include "ops/kernels/lookup.h"
#include "ops/kernels/sampling.h"

namespace singa::ops {

/// Any of the kernels that ops/rows.h describes.
struct RowKernel {
  std::variant<AttentionRows, CellForwardRows, CellBackwardRows, NormForwardRows, NormBackwardRows,
               LookUpRows, LookUpBackwardRows, RankRows, DrawRows, CropRows>
      kernel;
};

}  // namespace singa::ops
