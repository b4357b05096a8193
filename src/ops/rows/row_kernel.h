#pragma once

#include <variant>

#include "ops/rows/attention.h"
#include "ops/rows/cell.h"
#include "ops/rows/dropout.h"
#include "ops/rows/fold.h"
#include "ops/rows/layer_norm.h"
#include "ops/rows/lookup.h"
#include "ops/rows/low_rank.h"
#include "ops/rows/pad.h"
#include "ops/rows/resize.h"
#include "ops/rows/rope.h"
#include "ops/rows/sampling.h"
#include "ops/rows/sequence_pooling.h"
#include "ops/rows/swiglu.h"

namespace singa::ops {

/// Any of the kernels that ops/rows/rows.h describes.
struct RowKernel {
  std::variant<AttentionRows, CellForwardRows, CellBackwardRows, NormForwardRows, NormBackwardRows,
               WidenRows, LookUpRows, LookUpBackwardRows, RankRows, DrawRows, CropRows,
               RopeRows<float>, RopeRows<BFloat16Element>, SwiGluRows<float>,
               SwiGluRows<BFloat16Element>, SwiGluBackwardRows<float>,
               SwiGluBackwardRows<BFloat16Element>, SequencePoolingRows, FoldRows, UnfoldRows,
               ResizeRows, ResizeBackwardRows, PadRows<FloatFeature>, PadRows<BFloat16Features>,
               UnpadRows<FloatFeature>, UnpadRows<BFloat16Features>, LengthRows, ClearPaddingRows,
               AppendToCacheRows<float>, AppendToCacheRows<BFloat16Element>, RoundFactorsRows,
               DropPackedRows<float>, DropPackedRows<BFloat16Element>>
      kernel;
};

}  // namespace singa::ops
