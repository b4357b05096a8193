#pragma once

#include <cstdint>
#include <vector>

#include "io/file.h"

namespace singa::data {

/// Reads token ids of `width` bytes each, which is 2 or 4: bare little-endian ones, or those of a
/// .npy array or of a file with llm.c's header. Throws InputError unless all are below `most`.
std::vector<int32_t> ReadTokenFile(const io::Path& path, size_t width, int64_t most);

}  // namespace singa::data
