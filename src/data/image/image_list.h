#pragma once

#include <string>
#include <vector>

#include "io/file.h"

namespace singa::data {

struct ListedImage {
  io::Path file;
  std::string label = {};  ///< Empty if it has none.
  int64_t line = 0;        ///< In a list.
};

struct ImageList {
  std::vector<ListedImage> images;
  bool from_folders = false;  ///< Then the labels are names, even if they are numbers.
  std::vector<std::string> notices = {};
};

/// `path` is an image, a folder of them whose subfolders name their classes, or a file with a path
/// and perhaps a label on each line. Throws InputError if that gives none. `encoding` is that of
/// such a file, and may be empty.
ImageList ListImages(const io::Path& path, const std::string& encoding = {});

bool HasImageEnding(const io::Path& file);

}  // namespace singa::data
