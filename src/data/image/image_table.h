#pragma once

// Tables that have a column of pictures, and their labels or masks in others.

#include "data/image/image_finder.h"
#include "data/image/image_list.h"

namespace singa::data {

/// The part of ListImages for such a table. Returns false if the text is none.
bool ReadImageTable(std::string_view text, const ImageFinder& finder, const ListOptions& options,
                    ImageList& list);

/// Returns the name of a file's column of pictures, which is empty without a header, or nothing if
/// it has none. It reads only the start of a file.
std::optional<std::string> FindColumnOfImages(const io::Path& file, const std::string& encoding);

}  // namespace singa::data
