#include "data/text/chat/text_rows.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/check.h"
#include "core/printable.h"
#include "core/text.h"
#include "data/text/chat/corpus_files.h"
#include "data/text/chat/row_shapes.h"
#include "data/text/jinja/strings.h"
#include "io/folder.h"
#include "io/formats/json_objects.h"
#include "io/memory/memory_data.h"
#include "io/table/prose_table.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

constexpr std::string_view kExampleRow = R"({"prompt": "Hi", "completion": "Hello."})";
/// How much of a file is looked at to tell what it holds.
constexpr size_t kStartBytes = size_t{1} << 16;

std::string PlaceOf(const io::TextStream& stream, int64_t line) {
  return fmt::format("{}:{}", stream.source(), line);
}

/// Whether it starts as `{"key":` or `[{"key":` does.
bool StartsAsJson(std::string_view text) {
  const auto skip = [&](char mark) {
    text = jinja::StripLeft(text);
    const bool there = text.starts_with(mark);
    if (there) text.remove_prefix(1);
    return there;
  };
  skip('[');
  if (!skip('{') || !skip('"')) return false;
  text.remove_prefix(std::min(text.find('"'), text.size()));
  return skip('"') && skip(':');
}

bool HoldsJson(io::TextStream& stream, TextContainer container) {
  return container == TextContainer::kJson || StartsAsJson(stream.Peek(kStartBytes));
}

/// A file that is not named as a table is one only if its first line plainly is a header.
std::optional<io::TableStream> OpenTextTable(io::TextStream& stream, TextContainer container) {
  const bool named = container == TextContainer::kTable;
  std::optional<io::TableStream> table =
      io::TableStream::Open(stream, [&](std::span<const std::string> cells) {
        return KindOfKeys(cells) && (named || (cells.size() > 1 && HasAnswerKey(cells)));
      });
  if (!table || named) return table;
  const std::string_view start = stream.window();
  const std::string_view blank = start.substr(0, start.size() - jinja::StripLeft(start).size());
  return table->header_line() == std::ranges::count(blank, '\n') + 1 ? table : std::nullopt;
}

/// Returns how much of a text that goes on makes a row. Where it can, it cuts between a newline and
/// a word, since tokenizers join white space with what is beside it.
size_t SizeOfTextRow(std::string_view text) {
  const auto is_space = [&](size_t at) { return static_cast<uint8_t>(text[at]) <= ' '; };
  for (size_t at = text.size() - 1; at > 1; --at) {
    if (text[at - 1] == '\n' && !is_space(at - 2) && !is_space(at)) return at;
  }
  if (const size_t at = text.rfind('\n'); at != std::string_view::npos) return at + 1;
  for (size_t at = text.size() - 1; at > 0; --at) {
    if (is_space(at) && !is_space(at - 1)) return at;
  }
  jinja::TakeLastCharacter(text);
  return std::max<size_t>(text.size(), 1);
}

class TextRowReader {
 public:
  TextRowReader(const std::function<void(TextRow&&)>& visit, bool need_answers)
      : visit_(visit), need_answers_(need_answers) {}

  bool found_any() const { return found_any_; }

  void Read(const io::Path& file, const std::string& encoding) {
    const TextContainer container = ContainerNamedBy(file);
    Require(container != TextContainer::kPacked && container != TextContainer::kImage,
            "{}: a {} file cannot be read as text; unpack it, or save it as JSON Lines, CSV or "
            "plain text",
            file.string(), file.extension().string());
    io::TextStream stream(file, encoding);
    if (HoldsJson(stream, container)) return ReadJson(stream);
    if (auto table = OpenTextTable(stream, container)) return ReadTable(stream, *table);
    if (container != TextContainer::kTable) return ReadDocument(stream);
    const std::string_view rest = jinja::StripLeft(stream.window());
    if (rest.empty()) return;
    stream.Consume(stream.window().size() - rest.size());
    Fail("{}: \"{}\" is no header with the columns to read; {}", PlaceOf(stream, stream.line()),
         Printable(rest.substr(0, std::min<size_t>(rest.find('\n'), 80))), kRowShapes);
  }

 private:
  void Emit(std::optional<TextRow> row) {
    if (!row) return;
    found_any_ = true;
    visit_(std::move(*row));
  }

  void ReadJson(io::TextStream& stream) {
    io::JsonObjectReader reader(stream, kExampleRow);
    while (const std::optional<std::string_view> text = reader.Next()) {
      const std::string place = PlaceOf(stream, stream.line());
      Emit(TextRowOf(io::ParseOrderedJson(*text, place), place, need_answers_));
    }
  }

  void ReadTable(const io::TextStream& stream, io::TableStream& table) {
    while (std::optional<io::Record> record = table.Next()) {
      nlohmann::ordered_json object = nlohmann::ordered_json::object();
      for (size_t at = 0; at < record->cells.size(); ++at)
        object[table.columns()[at]] = std::move(record->cells[at]);
      Emit(TextRowOf(object, PlaceOf(stream, record->line), need_answers_));
    }
  }

  void ReadDocument(io::TextStream& stream) {
    constexpr size_t kRowBytes = size_t{1} << 20;
    for (bool continues = false;; continues = true) {
      std::string_view text = stream.Peek(kRowBytes + 1);
      if (text.size() > kRowBytes) {
        text = text.substr(0, SizeOfTextRow(text));
      } else if (text.empty() || (!continues && jinja::StripLeft(text).empty())) {
        return;
      }
      Emit(TextRow{.text = std::string(text),
                   .continues = continues,
                   .place = PlaceOf(stream, stream.line()),
                   .plain = true});
      stream.Consume(text.size());
    }
  }

  const std::function<void(TextRow&&)>& visit_;
  bool need_answers_;
  bool found_any_ = false;
};

/// Whether it is words, and neither numbers nor the names of images.
bool IsProse(std::string_view start) {
  const std::string text = Lowered(std::string(start));
  const auto digits = std::ranges::count_if(text, [](char c) { return c >= '0' && c <= '9'; });
  const auto letters = std::ranges::count_if(
      text, [](char c) { return (c >= 'a' && c <= 'z') || static_cast<uint8_t>(c) >= 0x80; });
  int64_t images = 0;
  for (const std::string_view ending : {".jpg", ".jpeg", ".png"}) {
    for (size_t at = text.find(ending); at != std::string::npos; at = text.find(ending, at + 1))
      ++images;
  }
  return letters > digits && 2 * images <= std::ranges::count(text, '\n');
}

/// A row whose prompt and completion are both numbers is one of a table such as "input,output".
std::optional<TextKind> KindOfRow(const nlohmann::ordered_json& row) {
  std::vector<std::string> keys;
  for (auto at = row.begin(); at != row.end(); ++at) {
    const auto is_number = [](const nlohmann::ordered_json& value) {
      return value.is_number() ||
             (value.is_string() && io::ParseNumber(value.get_ref<const std::string&>()));
    };
    const bool numbers = at->is_array() && !at->empty() ? is_number(at->front()) : is_number(*at);
    if (!numbers || !KindOfKeys({&at.key(), 1})) keys.push_back(at.key());
  }
  if (HasLabelKey(keys) && !HasAnswerKey(keys)) return std::nullopt;
  return KindOfKeys(keys);
}

std::optional<TextKind> KindOfTextFile(const io::Path& file, const std::string& encoding) {
  const TextContainer container = ContainerNamedBy(file);
  std::error_code ignored;  // A pipe would lose what is read from it.
  if (container == TextContainer::kPacked || container == TextContainer::kImage ||
      !(std::filesystem::is_regular_file(file, ignored) || io::HasRowsInMemory(file)))
    return std::nullopt;
  io::TextStream stream(file, encoding);
  if (HoldsJson(stream, container)) {
    const std::optional<std::string_view> text = io::JsonObjectReader(stream, kExampleRow).Next();
    if (!text) return std::nullopt;
    return KindOfRow(io::ParseOrderedJson(*text, PlaceOf(stream, stream.line())));
  }
  if (std::optional<io::TableStream> table = OpenTextTable(stream, container)) {
    const std::optional<io::Record> record = table->Next();
    nlohmann::ordered_json row = nlohmann::ordered_json::object();
    for (size_t at = 0; record && at < record->cells.size(); ++at)
      row[table->columns()[at]] = record->cells[at];
    return KindOfRow(row);
  }
  if (container == TextContainer::kTable || !IsProse(stream.Peek(kStartBytes))) return std::nullopt;
  return TextKind::kDocuments;
}

/// A text that lies among files of chats is more likely someone's notes than data.
void RequireNoNotesBesideChats(const std::vector<io::Path>& files, const std::string& encoding) {
  const auto has_chats = [&](const io::Path& file) {
    return KindOfTextFile(file, encoding) == TextKind::kChats;
  };
  const auto chats = std::ranges::find_if(
      files, [&](const io::Path& file) { return HoldsRows(file) && has_chats(file); });
  if (chats == files.end()) return;
  for (const io::Path& file : files) {
    std::error_code ignored;
    Require(HoldsRows(file) || std::filesystem::is_empty(file, ignored) || has_chats(file),
            "{}: it has no chats, unlike {}; move it out of the folder, or name the file to read",
            file.string(), chats->filename().string());
  }
}

}  // namespace

void ForEachTextRow(const io::Path& path, const std::string& encoding,
                    const std::function<void(TextRow&&)>& visit, bool need_answers) {
  std::vector<io::Path> files = {path};
  if (io::IsFolder(path)) {
    files = CorpusFilesIn(path);
    RequireOneSplit(path, files);
    RequireNoNotesBesideChats(files, encoding);
  }
  TextRowReader reader(visit, need_answers);
  for (const io::Path& file : files) reader.Read(file, encoding);
  Require(reader.found_any(), "{}: there are no chats and no text here", path.string());
}

std::optional<TextKind> KindOfTextRows(const io::Path& path, const std::string& encoding) {
  const bool folder = io::IsFolder(path);
  constexpr size_t kFilesLookedAt = 32;
  const std::vector<io::Path> files =
      folder ? CorpusFilesIn(path, kFilesLookedAt) : std::vector<io::Path>{path};
  std::optional<TextKind> kind;
  for (const io::Path& file : files) {
    const TextContainer container = ContainerNamedBy(file);
    if (container == TextContainer::kImage) return std::nullopt;
    try {
      if (!kind || container == TextContainer::kUnknown) {
        const std::optional<TextKind> own = KindOfTextFile(file, encoding);
        if (!kind) kind = own;
      }
    } catch (const InputError&) {
      if (container == TextContainer::kUnknown) return std::nullopt;  // It is binary data.
      if (!folder) throw;
    }
  }
  return kind;
}

}  // namespace singa::data
