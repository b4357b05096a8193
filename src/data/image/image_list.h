#pragma once

// Which pictures a folder or a list has, with what is written of their labels. Nothing is decoded.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_tree.h"

namespace singa {
class LayerProto;
}

namespace singa::data {

struct ListedImage {
  io::Path file;
  std::string label = {};  ///< Empty if it has none. Several columns are joined by tabs.
  int64_t line = 0;        ///< In a list.
  io::Path mask = {};      ///< Empty if it has none.
};

struct ImageList {
  std::string source;
  std::shared_ptr<const io::FileTree> tree;  ///< It reads the files.
  std::vector<ListedImage> images = {};
  bool from_folders = false;  ///< Then the labels are names, even if they are numbers.
  bool has_masks = false;
  /// By a table's header: the columns that the labels are from, and those that are not read.
  std::vector<std::string> label_columns = {}, other_columns = {};
  std::vector<std::string> remarks = {}, notices = {};

  /// For messages, as in "labels.csv:12: photos/1.jpg".
  std::string Locate(const ListedImage& image) const;
  /// Returns whether any picture has a label. Masks do not count.
  bool has_labels() const;
  /// Calls `use` with the bytes of a picture or a mask. Any InputError starts with the file.
  void Read(const io::Path& file, const std::function<void(std::string_view)>& use) const;
};

struct ListOptions {
  enum class Wanted : uint8_t { kPictures, kLabels, kMasks };

  Wanted wanted = Wanted::kLabels;
  std::string encoding = {};
  std::vector<std::string> targets = {};      ///< As in ImageProto.
  std::vector<std::string> class_names = {};  ///< No folder of such a name only wraps others.
  bool tags = false;                          ///< Whether a label is a list.

  static ListOptions Of(const LayerProto& input);
};

/// `path` is an image, a folder of them, or a list or table of them. Throws InputError if that
/// gives none. docs/images.md describes the layouts.
ImageList ListImages(const io::Path& path, const ListOptions& options = {});

}  // namespace singa::data
