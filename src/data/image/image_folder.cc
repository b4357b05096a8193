#include "data/image/image_folder.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/text.h"
#include "data/image/file_names.h"
#include "io/formats/image.h"

namespace singa::data {
namespace {

bool IsPicture(const io::FileTree& tree, const io::Path& file) {
  return HasImageEnding(file) || (tree.IsFile(file) && io::IsImage(tree.StartOf(file)));
}

/// All the files below a folder.
struct FolderContent {
  FolderContent(const io::FileTree& tree, const io::Path& folder) { Walk(tree, folder, 0); }

  void Walk(const io::FileTree& tree, const io::Path& folder, int depth) {
    constexpr int kMaxDepth = 16;
    Require(depth < kMaxDepth,
            "{}: folders are nested more than {} deep; is there a link in a circle?",
            folder.string(), kMaxDepth);
    for (const io::Path& entry : tree.EntriesOf(folder)) {
      if (IsClutter(entry)) continue;
      if (tree.IsFolder(entry)) {
        deeper.push_back(entry.string());
        Walk(tree, entry, depth + 1);
      } else if (IsPicture(tree, entry)) {
        pictures.push_back(entry);
      } else {
        others.push_back(entry.string());
      }
    }
  }

  std::vector<io::Path> pictures;
  std::vector<std::string> others, deeper;
};

void ListClasses(const io::Path& folder, bool labelled, ImageList& list) {
  list.from_folders = true;
  const io::FileTree& tree = *list.tree;
  std::vector<std::string> others;
  std::vector<std::string> deeper;
  std::vector<std::string> empty;
  std::vector<std::string> unreadable;
  for (const io::Path& entry : tree.EntriesOf(folder)) {
    if (IsClutter(entry)) continue;
    if (!tree.IsFolder(entry)) {
      if (IsPicture(tree, entry)) list.images.push_back({entry});
      continue;
    }
    const FolderContent content(tree, entry);
    for (const io::Path& file : content.pictures) list.images.push_back({file, entry.filename()});
    std::ranges::copy(content.others, std::back_inserter(others));
    std::ranges::copy(content.deeper, std::back_inserter(deeper));
    if (content.pictures.empty()) (content.others.empty() ? empty : unreadable).push_back(entry);
  }
  if (!others.empty())
    list.notices.push_back("files that are no pictures are left out: " + ListSome(others, 3));
  if (!labelled || !list.has_labels()) return;
  Require(unreadable.empty(),
          "{}: each folder is a class, and this has files but no pictures; convert them, or move "
          "the folder away",
          ListSome(unreadable));
  if (!empty.empty())
    list.notices.push_back("empty folders are no classes: " + ListSome(empty, SIZE_MAX));
  if (!deeper.empty())
    list.remarks.push_back("a class also has the pictures of the folders within it, such as " +
                           ListSome(deeper, 3));
}

/// Returns what the names of a picture and of its mask have in common, as "a/1" for "a/1_mask.png".
std::string PairingKey(const io::Path& file, const io::Path& folder, bool exact) {
  const io::Path name = file.lexically_relative(folder);
  if (exact) return name.parent_path() / name.stem();
  std::string key = Lowered(name.parent_path());
  for (const std::string& word : WordsOf(name.stem())) {
    if (!IsWordForMasks(word) && !IsWordForImages(word) && word != "seg" &&
        !HasImageEnding("_." + word))
      key += "/" + word;
  }
  std::ranges::copy_if(name.stem().native(), std::back_inserter(key), [](char c) { return c < 0; });
  return key;
}

void ListPairs(const MaskFolders& folders, ImageList& list) {
  list.has_masks = true;
  for (const io::Path& file : FolderContent(*list.tree, folders.images).pictures)
    list.images.push_back({file});
  std::vector<io::Path> masks = FolderContent(*list.tree, folders.masks).pictures;
  for (const bool exact : {true, false}) {
    std::map<std::string, std::vector<ListedImage*>> waiting;
    for (ListedImage& image : list.images) {
      if (image.mask.empty())
        waiting[PairingKey(image.file, folders.images, exact)].push_back(&image);
    }
    std::erase_if(masks, [&](const io::Path& mask) {
      const auto found = waiting.find(PairingKey(mask, folders.masks, exact));
      if (found == waiting.end()) return false;
      ListedImage& image = *found->second.front();
      Require(found->second.size() == 1, "{}: this could be the mask of {} or of {}; rename one",
              mask.string(), image.file.string(), found->second.back()->file.string());
      Require(image.mask.empty(), "{}: its mask could be {} or {}; remove one", image.file.string(),
              image.mask.string(), mask.string());
      image.mask = mask;
      return true;
    });
  }
  if (masks.empty()) return;
  const std::vector<std::string> names(masks.begin(), masks.end());
  list.notices.push_back("masks that have no picture are left out: " + ListSome(names, SIZE_MAX));
}

/// Returns the folder beside `images` whose name has a word for masks in place of that for images.
io::Path MasksBeside(const io::FileTree& tree, const io::Path& images) {
  std::vector<std::string> own = WordsOf(images.filename());
  if (std::erase_if(own, IsWordForImages) == 0) return {};
  const io::Path parent = images.parent_path();
  io::Path found;
  for (const io::Path& other : SubfoldersOf(tree, parent.empty() ? "." : parent)) {
    std::vector<std::string> words = WordsOf(other.filename());
    const bool better =
        found.empty() || Lowered(other.filename()).find("mask") != std::string::npos;
    if (std::erase_if(words, IsWordForMasks) > 0 && words == own && better)
      found = parent / other.filename();
  }
  return found;
}

}  // namespace

std::vector<io::Path> SubfoldersOf(const io::FileTree& tree, const io::Path& folder) {
  std::vector<io::Path> entries = tree.EntriesOf(folder);
  std::erase_if(entries, [&](const io::Path& entry) {
    return IsClutter(entry) || HasImageEnding(entry) || !tree.IsFolder(entry);
  });
  return entries;
}

io::Path Unwrapped(const io::FileTree& tree, io::Path folder, const ListOptions& options) {
  constexpr int kMostWrappers = 8;
  for (int i = 0; i < kMostWrappers; ++i) {
    const std::vector<io::Path> inner = SubfoldersOf(tree, folder);
    if (inner.size() != 1 || SubfoldersOf(tree, inner.front()).empty() ||
        std::ranges::count(options.class_names, inner.front().filename().string()) > 0 ||
        std::ranges::any_of(tree.EntriesOf(folder), HasImageEnding))
      break;
    folder = inner.front();
  }
  return folder;
}

std::optional<MaskFolders> FindMaskFolders(const io::FileTree& tree, const io::Path& folder) {
  std::vector<MaskFolders> within;
  for (const io::Path& inner : SubfoldersOf(tree, folder)) {
    if (const io::Path masks = MasksBeside(tree, inner); !masks.empty())
      within.push_back({inner, masks});
  }
  if (within.size() == 1) return within.front();
  const io::Path own = folder.has_filename() ? folder : folder.parent_path();
  if (const io::Path masks = MasksBeside(tree, own); !masks.empty()) return MaskFolders{own, masks};
  const io::Path masks = MasksBeside(tree, own.parent_path());
  if (masks.empty() || !tree.IsFolder(masks / own.filename())) return std::nullopt;
  return MaskFolders{own, masks / own.filename()};
}

bool HasMaskFolders(const io::FileTree& tree, const io::Path& path) {
  return tree.IsFolder(path) && FindMaskFolders(tree, Unwrapped(tree, path)).has_value();
}

void ListFolder(const io::Path& folder, const ListOptions& options, ImageList& list) {
  const io::Path inner = Unwrapped(*list.tree, folder, options);
  if (options.wanted == ListOptions::Wanted::kLabels) {
    ListClasses(inner, true, list);
    return;
  }
  const std::optional<MaskFolders> folders = FindMaskFolders(*list.tree, inner);
  if (options.wanted == ListOptions::Wanted::kPictures) {
    ListClasses(folders ? folders->images : inner, false, list);
    return;
  }
  if (!folders)
    Fail(
        "{}: it has no masks; put the pictures in a folder \"images\", and their masks, under the "
        "same names, in a folder \"masks\" beside it",
        list.source);
  ListPairs(*folders, list);
}

}  // namespace singa::data
