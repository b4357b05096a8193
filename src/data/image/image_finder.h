#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/file_tree.h"

namespace singa::data {

/// Finds the pictures that the cells of a list name. For one thread.
class ImageFinder {
 public:
  /// The tree must outlive it.
  ImageFinder(const io::FileTree& tree, io::Path list) : tree_(tree), list_(std::move(list)) {}

  /// Returns the file of that path beside the list or in the working directory, or nothing.
  io::Path AsWritten(std::string written) const;
  /// Returns the pictures in the folders around the list that have that name, in any case and with
  /// or without its ending.
  std::vector<io::Path> ByName(std::string written) const;
  /// Tries both. For a picture that is nowhere, it returns a path for messages. Throws InputError
  /// if several fit equally well.
  io::Path Find(const std::string& written, bool mask = false) const;

 private:
  const std::multimap<std::string, io::Path>& index() const;
  std::string FolderOf(const io::Path& file) const;
  /// Returns 2 for a picture of the part that the list is named after, or else of the training
  /// data, 0 for one of another part, and otherwise 1.
  int FitOfPart(const io::Path& file) const;
  /// If they do, as train/1.jpg and test/1.jpg, no other part's picture stands in for a missing
  /// one.
  bool PartsShareIds() const;

  const io::FileTree& tree_;
  const io::Path list_;
  mutable std::optional<bool> shared_ids_;
  mutable std::optional<std::multimap<std::string, io::Path>>
      index_;  // By the keys of their stems.
};

}  // namespace singa::data
