#pragma once

#include <cstdint>
#include <string>

#include "io/file.h"

namespace singa::io {

/// A text file as UTF-8 without a byte-order mark. One that is marked as UTF-16 is converted, and a
/// carriage return by itself becomes a newline.
std::string ReadText(const Path& path, uint64_t limit);
/// The same for a table or a list. What is not UTF-8 is taken for Windows-1252, in which Excel
/// saves.
std::string ReadUsersText(const InputFile& file);

}  // namespace singa::io
