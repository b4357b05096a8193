#pragma once

#include <vector>

#include "io/file.h"

namespace singa::data {

/// The values of a mean or std file, in any of the formats of docs/formats.md. Throws InputError.
std::vector<float> ReadStatistic(const io::Path& path);

}  // namespace singa::data
