#pragma once

// Tables that have a column of pictures, and their labels or masks in others.

#include "data/image/image_finder.h"
#include "data/image/image_list.h"

namespace singa::data {

/// The part of ListImages for such a table. Returns false if the text is none.
bool ReadImageTable(std::string_view text, const ImageFinder& finder, const ListOptions& options,
                    ImageList& list);
/// The same for a table in memory, which must be one.
void ReadImageTableInMemory(const io::Path& path, const ListOptions& options, ImageList& list);

struct ImageColumn {
  std::string name;      ///< Empty without a header.
  bool numbers = false;  ///< Whether its ids are bare numbers, which any table may have.
  std::vector<std::string> others = {};
  bool repeats = false;  ///< Whether many rows share a cell, as measurements do and ids do not.
};

/// Returns a file's column of pictures, if it has one. It reads only the start of a file.
std::optional<ImageColumn> FindColumnOfImages(const io::Path& file, const std::string& encoding);

}  // namespace singa::data
