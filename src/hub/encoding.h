#pragma once

#include <string>

#include "io/formats/safetensors.h"
#include "singa/tools/export.h"

namespace singa::hub {

/// The values that share one scale in Q8_0.
inline constexpr int64_t kQ8BlockSize = 32;

/// Returns the tensor in that type, into which it is converted as it is read. For Q8_0, it must
/// have whole blocks. Reading throws InputError, starting with `name`, for a value that a narrow
/// type cannot hold.
io::StoredTensor Encoded(const io::StoredTensor& tensor, ExportDType dtype,
                         const std::string& name);

}  // namespace singa::hub
