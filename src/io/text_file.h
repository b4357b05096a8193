#pragma once

// Text files as UTF-8 without a byte-order mark. A carriage return by itself becomes a newline.
// What does not decode is an InputError with its line.

#include <cstdint>
#include <string>

#include "io/file.h"

namespace singa::io {

/// Reads a file that must be UTF-8, such as a job.
std::string ReadText(const Path& path, uint64_t limit);
/// Reads a data file in an encoding that iconv knows. Empty means UTF-8.
std::string ReadEncodedText(const InputFile& file, const std::string& encoding);

}  // namespace singa::io
