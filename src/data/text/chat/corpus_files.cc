#include "data/text/chat/corpus_files.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include "core/check.h"
#include "core/text.h"
#include "io/folder.h"
#include "io/memory/memory_data.h"

namespace singa::data {
namespace {

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool IsLeftBehind(const io::Path& entry) {
  const std::string name = Lowered(entry.filename());
  return name.starts_with('.') || name.starts_with("~$") || name.ends_with('~') ||
         IsAmong(name, {"thumbs.db", "desktop.ini", "__macosx"});
}

/// Jobs, runs and models may lie beside the data that they come from.
bool BelongsToTraining(const io::Path& entry) {
  return IsAmong(Lowered(entry.extension()), {".conf", ".safetensors", ".gguf", ".onnx"}) ||
         io::Exists(entry / "resolved.conf") || io::Exists(entry / "tokenizer.json");
}

bool DescribesData(const io::Path& file) {
  return !HoldsRows(file) && IsAmong(Lowered(file.stem()), {"readme", "license", "licence"});
}

/// `seen` keeps a link from leading to a folder twice.
void CollectFiles(const io::Path& folder, size_t enough, std::set<io::Path>& seen,
                  std::vector<io::Path>& files) {
  std::error_code error;
  const io::Path real = std::filesystem::canonical(folder, error);
  if (!seen.insert(error ? folder : real).second) return;
  for (const io::Path& entry : io::EntriesOf(folder)) {
    if (files.size() >= enough) return;
    if (IsLeftBehind(entry) || BelongsToTraining(entry)) continue;
    if (io::IsFolder(entry)) {
      CollectFiles(entry, enough, seen, files);
    } else {
      files.push_back(entry);
    }
  }
}

/// With small letters, and "_" before each capital that has followed one: "chatsTest" gives
/// "chats_test".
std::string SnakeCased(std::string_view name) {
  std::string words;
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z' && !words.empty() && words.back() >= 'a' && words.back() <= 'z')
      words += '_';
    words += c;
  }
  return Lowered(words);
}

/// Whether one of those is a word of its own in the path, as "test" is in "chats-test.jsonl". Only
/// the whole name counts for a plain text, whose name may be a title.
bool NamesSplit(const io::Path& relative, std::initializer_list<std::string_view> words) {
  const std::string stem = io::Path(relative).replace_extension();
  const std::string path = HoldsRows(relative) ? SnakeCased(stem) : Lowered(stem);
  const char* const separators = HoldsRows(relative) ? "/-_. 0123456789" : "/.";
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find_first_of(separators, start), path.size());
    std::string_view word = std::string_view(path).substr(start, end - start);
    if (word.ends_with("set")) word.remove_suffix(3);
    if (IsAmong(word, words)) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

TextContainer ContainerNamedBy(const io::Path& file) {
  const std::string ending = Lowered(file.extension());
  if (IsAmong(ending, {".jsonl", ".json", ".ndjson"}) || io::HasRowsInMemory(file))
    return TextContainer::kJson;
  if (IsAmong(ending, {".csv", ".tsv", ".tab"})) return TextContainer::kTable;
  if (IsAmong(ending, {".txt", ".text", ".md"})) return TextContainer::kPlain;
  if (IsAmong(ending, {".gz", ".xz", ".bz2", ".zst", ".zip", ".tar", ".parquet", ".arrow", ".xlsx",
                       ".xls", ".ods", ".docx", ".pdf"}))
    return TextContainer::kPacked;
  if (IsAmong(ending, {".jpg", ".jpeg", ".png"})) return TextContainer::kImage;
  return TextContainer::kUnknown;
}

bool HoldsRows(const io::Path& file) {
  const TextContainer container = ContainerNamedBy(file);
  return container == TextContainer::kJson || container == TextContainer::kTable;
}

std::vector<io::Path> CorpusFilesIn(const io::Path& folder, size_t enough) {
  std::set<io::Path> seen;
  std::vector<io::Path> files;
  CollectFiles(folder, enough, seen, files);
  if (std::ranges::any_of(files, HoldsRows)) std::erase_if(files, DescribesData);
  return files;
}

CorpusParts PartsOf(const io::Path& folder, const std::vector<io::Path>& files) {
  const auto names = [&](const io::Path& file, std::initializer_list<std::string_view> words) {
    return NamesSplit(file.lexically_relative(folder), words);
  };
  const auto trains = [&](const io::Path& file) { return names(file, {"train", "training"}); };
  const bool divided = std::ranges::any_of(files, trains);
  CorpusParts parts;
  for (const io::Path& file : files) {
    const io::Path relative = file.lexically_relative(folder);
    // Among plain texts, a folder "test" by itself may just be one of a program's.
    const bool counts =
        !trains(file) && (divided || HoldsRows(file) || !relative.has_parent_path());
    std::set<io::Path>* part = &parts.training;
    if (counts && names(file, {"val", "valid", "validation", "dev", "eval", "evaluation"}))
      part = &parts.validation;
    if (counts && names(file, {"test", "testing", "holdout", "heldout"})) part = &parts.test;
    part->insert(*relative.begin());
  }
  return parts;
}

void RequireOneSplit(const io::Path& folder, const std::vector<io::Path>& files) {
  const CorpusParts parts = PartsOf(folder, files);
  const std::set<io::Path>& held_out = parts.test.empty() ? parts.validation : parts.test;
  if (parts.training.empty() || held_out.empty()) return;
  Fail("{}: this folder has both {} and {}, which must not be read as one; name the part to read",
       folder.string(), parts.training.begin()->string(),
       held_out == parts.training ? "held-out files in it" : held_out.begin()->string());
}

}  // namespace singa::data
