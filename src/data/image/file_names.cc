#include "data/image/file_names.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "core/text.h"

namespace singa::data {
namespace {

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string_view Singular(std::string_view word) {
  if (word.ends_with('s')) word.remove_suffix(1);
  return word;
}

}  // namespace

bool HasImageEnding(const io::Path& file) {
  return IsAmong(
      Lowered(file.extension().string()),
      {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif",
       ".heic", ".heif", ".avif", ".jxl",  ".jp2", ".svg",  ".psd", ".ppm",  ".pgm", ".pbm",
       ".tga",  ".exr",  ".dcm",  ".dng",  ".cr2", ".cr3",  ".nef", ".arw"});
}

bool IsClutter(const io::Path& entry) {
  const std::string name = entry.filename().string();
  return name.starts_with('.') || IsAmong(name, {"Thumbs.db", "desktop.ini", "__MACOSX", "@eaDir"});
}

std::vector<std::string> WordsOf(const std::string& name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  for (const unsigned char each : name) {
    const bool starts = std::isalnum(before) == 0 ||
                        (std::isdigit(before) != 0) != (std::isdigit(each) != 0) ||
                        (std::islower(before) != 0 && std::isupper(each) != 0);
    before = each;
    if (std::isalnum(each) == 0) continue;
    if (starts) words.emplace_back();
    words.back() += static_cast<char>(std::tolower(each));
  }
  return words;
}

bool IsWordForImages(const std::string& word) {
  return IsAmong(Singular(word), {"image", "img", "picture", "photo", "jpegimage"});
}

bool IsWordForMasks(const std::string& word) {
  return IsAmong(Singular(word), {"mask", "label", "annotation", "segmentation", "gt", "trimap",
                                  "ann", "ground", "truth", "groundtruth"});
}

bool NamesMasks(const std::string& name) {
  return std::ranges::any_of(WordsOf(name), IsWordForMasks);
}

DataPart PartNamedBy(const std::string& name) {
  for (const std::string& word : WordsOf(name)) {
    if (IsAmong(word, {"train", "training", "trainset", "traindata"})) return DataPart::kTraining;
    if (IsAmong(word, {"val", "valid", "validate", "validation", "dev", "valset", "validset"}))
      return DataPart::kValidation;
    if (IsAmong(word, {"eval", "evaluation", "holdout"})) return DataPart::kEvaluation;
    if (IsAmong(word, {"test", "testing", "testset", "testdata"})) return DataPart::kTesting;
  }
  return DataPart::kNone;
}

}  // namespace singa::data
