#pragma once

// What the names of files, folders and columns say by custom.

#include <cstdint>
#include <string>
#include <vector>

#include "io/file.h"

namespace singa::data {

/// It also knows the endings of pictures that singa cannot decode, so that none goes unnoticed.
bool HasImageEnding(const io::Path& file);

/// Returns whether it is something that a file manager or a notebook leaves behind.
bool IsClutter(const io::Path& entry);

/// Returns its runs of letters and of digits, in small letters. A capital may start a word.
std::vector<std::string> WordsOf(const std::string& name);

bool IsWordForImages(const std::string& word);
bool IsWordForMasks(const std::string& word);
/// Returns whether any of its words is one for masks.
bool NamesMasks(const std::string& name);

enum class DataPart : uint8_t { kNone, kTraining, kValidation, kEvaluation, kTesting };

/// Returns the part of a data set that a name such as "seg_train" or "val2017" stands for.
DataPart PartNamedBy(const std::string& name);

}  // namespace singa::data
