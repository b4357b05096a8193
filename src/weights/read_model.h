#pragma once

// Any model as one of singa's: its own file, a published model, or a PEFT adapter with its base.

#include "io/formats/safetensors.h"
#include "singa/job.pb.h"

namespace singa {

/// Throws InputError, which says what may have been meant, for the usual slips in naming a model.
void RequireModelAt(const io::Path& model);

/// Returns the job that ReadModel's result has. It reads no weights of a published model. `model`
/// is what ModelPathIn returns. Throws InputError, or Error if the hub is unavailable.
JobProto DescribeModel(const io::Path& model);

/// Returns the model with its adapters, if it has any, unmerged. Throws in the same way.
/// With `cached`, it takes the hub's files only from the cache.
io::TensorFile ReadModel(const io::Path& model, bool cached = false);

/// The same with them merged.
io::TensorFile ReadMergedModel(const io::Path& model);

}  // namespace singa
