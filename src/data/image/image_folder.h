#pragma once

// Folders of pictures: one for each class, or one beside a folder of masks.

#include "data/image/image_list.h"

namespace singa::data {

/// Returns the folders in a folder, without clutter.
std::vector<io::Path> SubfoldersOf(const io::FileTree& tree, const io::Path& folder);

/// Passes through folders that hold only one other, as unpacking an archive leaves them.
io::Path Unwrapped(const io::FileTree& tree, io::Path folder, const ListOptions& options = {});

struct MaskFolders {
  io::Path images, masks;
};

/// `folder` has folders with names like "images" and "masks", or is the first of two such, or is a
/// part within that. Otherwise this returns nothing.
std::optional<MaskFolders> FindMaskFolders(const io::FileTree& tree, const io::Path& folder);
/// Returns whether the path is such a folder, or wraps one.
bool HasMaskFolders(const io::FileTree& tree, const io::Path& path);

/// The part of ListImages for a folder.
void ListFolder(const io::Path& folder, const ListOptions& options, ImageList& list);

}  // namespace singa::data
