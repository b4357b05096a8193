#include "data/image/image_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/image/file_names.h"
#include "io/formats/delimited_text.h"
#include "io/memory/memory_data.h"
#include "io/table/table_reader.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

/// No title does, so such a row is data, however it is cut into cells.
bool MentionsPicture(const io::Record& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) {
    return std::ranges::any_of(SplitTags(cell, "\t,; "),
                               [](std::string_view word) { return HasImageEnding(word); });
  });
}

class ImageTable {
 public:
  /// Returns nothing unless the text is a table, and one of its columns names pictures.
  static std::optional<ImageTable> Parse(std::string_view text, const ImageFinder& finder) {
    const std::optional<char> separator = io::GuessSeparator(text);
    if (!separator) return std::nullopt;
    ImageTable table(finder, *separator);
    try {
      table.rows_ = io::ParseRecords(text, *separator, "");
    } catch (const InputError&) {
      return std::nullopt;  // Its quotes are not a table's.
    }
    if (table.rows_.empty() || !table.FindPictures()) return std::nullopt;
    table.TakeHeader();
    // A label such as "#ff0000" starts no comment.
    std::erase_if(table.rows_, [&](const io::Record& row) {
      return row.cells.front().starts_with('#') &&
             (table.pictures_ == 0 || row.cells.size() != table.width_);
    });
    if (std::ranges::count(table.rows_, table.width_,
                           [](const io::Record& row) { return row.cells.size(); }) == 0)
      return std::nullopt;
    return table;
  }

  /// The same for the first rows of a table in memory. No folder belongs to it, so only whole paths
  /// name its pictures.
  static std::optional<ImageTable> FromMemory(const io::Path& path, size_t rows,
                                              const ImageFinder& finder) {
    const io::Table cells = io::TableReader::Open(path, {})->Read(rows);
    ImageTable table(finder, ',');
    table.header_ = cells.names();
    for (const int64_t line : cells.lines) table.rows_.emplace_back().line = line;
    for (const io::Cells& column : cells.columns) {
      for (size_t row = 0; const std::string_view cell : column)
        table.rows_[row++].cells.emplace_back(cell);
    }
    if (std::ranges::none_of(table.rows_, MentionsPicture) || !table.FindPictures())
      return std::nullopt;
    return table;
  }

  ImageColumn Describe() const {
    ImageColumn column{NameOf(pictures_),
                       io::ParseNumber(FirstWhole().cells[pictures_]).has_value()};
    for (const size_t other : OtherColumns()) column.others.push_back(NameOf(other));
    std::set<std::string_view> cells;
    for (const io::Record& row : rows_) {
      if (row.cells.size() == width_) cells.insert(row.cells[pictures_]);
    }
    column.repeats = 2 * cells.size() < rows_.size();
    return column;
  }

  /// Returns false if it should rather be read as a path and then a label on each line.
  bool Fill(const ListOptions& options, ImageList& list) const {
    std::vector<size_t> others = OtherColumns();
    const std::optional<size_t> masks = FindMasks(others, options);
    const std::vector<size_t> labels = masks || options.wanted != ListOptions::Wanted::kLabels
                                           ? std::vector<size_t>()
                                           : ChooseLabels(others, options, list);
    const auto ragged = std::ranges::find_if(
        rows_, [&](const io::Record& row) { return row.cells.size() != width_; });
    if (ragged != rows_.end()) {
      if (pictures_ == 0 && options.targets.empty() && labels == others) return false;
      Fail("{}:{}: this row has {} cells, and the others have {}", list.source, ragged->line,
           ragged->cells.size(), width_);
    }
    for (const io::Record& row : rows_) {
      std::vector<std::string> cells;
      cells.reserve(labels.size());
      for (const size_t column : labels)
        cells.push_back(options.tags ? row.cells[column]
                                     : AsNumber(row.cells[column], labels.size() > 1));
      list.images.push_back({finder_->Find(row.cells[pictures_]),
                             fmt::format("{}", fmt::join(cells, "\t")), row.line,
                             masks ? finder_->Find(row.cells[*masks], true) : io::Path()});
    }
    list.has_masks = masks.has_value();
    for (const size_t column : others) {
      if (NameOf(column).empty() || column == masks) continue;
      (std::ranges::count(labels, column) > 0 ? list.label_columns : list.other_columns)
          .push_back(NameOf(column));
    }
    return true;
  }

 private:
  ImageTable(const ImageFinder& finder, char separator) : finder_(&finder), separator_(separator) {}

  std::string NameOf(size_t column) const { return column < header_.size() ? header_[column] : ""; }

  const io::Record& FirstWhole() const {
    return *std::ranges::find(rows_, width_,
                              [](const io::Record& row) { return row.cells.size(); });
  }

  bool Names(const std::string& cell, bool as_written) const {
    return !finder_->AsWritten(cell).empty() || (!as_written && !finder_->ByName(cell).empty());
  }

  /// Paths show the column at once. Many ids must differ, and they must mostly be those of
  /// pictures.
  bool FindPictures() {
    constexpr size_t kLookedAt = 64;
    const std::span<const io::Record> top(rows_.data(), std::min(rows_.size(), kLookedAt));
    width_ = std::ranges::max(top.subspan(top.size() / 2), {}, io::CountFilled).cells.size();
    for (const bool as_written : {true, false}) {
      std::optional<std::tuple<bool, bool, bool, bool, bool, size_t>> best;
      for (size_t column = 0; column < width_; ++column) {
        std::set<std::string> cells;
        for (const io::Record& row : top) {
          if (row.cells.size() == width_) cells.insert(row.cells[column]);
        }
        const bool distinct = 4 * cells.size() >= 3 * top.size() || cells.size() + 2 >= top.size();
        if (!as_written && !distinct && 3 * cells.size() < top.size()) continue;
        const size_t found = std::ranges::count_if(
            cells, [&](const std::string& cell) { return Names(cell, as_written); });
        if (found == 0 || (!as_written && 2 * found + 2 < cells.size())) continue;
        const std::string& first = FirstWhole().cells[column];
        const std::tuple rank(HasImageEnding(first) || !NamesMasks(first), !IsIndex(first),
                              std::ranges::any_of(cells, HasImageEnding), distinct,
                              !CountsRows(top, column), found);
        if (best && rank <= *best) continue;
        best = rank;
        pictures_ = column;
      }
      if (best) return true;
    }
    return false;
  }

  /// As pandas, R and people head the numbers of the rows.
  static bool IsIndex(const std::string& name) {
    return name.empty() || name == "Unnamed: 0" || name == "#";
  }

  /// Returns whether the column's numbers go up by one, as those that only number rows do.
  bool CountsRows(std::span<const io::Record> rows, size_t column) const {
    std::optional<double> before;
    for (const io::Record& row : rows) {
      const std::optional<double> number =
          row.cells.size() == width_ ? io::ParseNumber(row.cells[column]) : std::nullopt;
      if (number && before && *number != *before + 1) return false;
      if (number) before = number;
    }
    return before.has_value();
  }

  /// Takes the header and any titles out of the rows. A row whose picture is missing stays.
  void TakeHeader() {
    auto first = std::ranges::find_if(rows_, [&](const io::Record& row) {
      return row.cells.size() == width_ && Names(row.cells[pictures_], false);
    });
    for (; first != rows_.begin(); --first) {
      const io::Record& row = *std::prev(first);
      if (row.cells.size() != width_ && row.cells.front().starts_with('#')) continue;
      if (row.cells.size() != width_ || io::CountFilled(row) < 2) break;
      const std::string& cell = row.cells[pictures_];
      if (HasImageEnding(cell) || cell.find_first_of("0123456789") != std::string::npos) continue;
      header_ = row.cells;
      break;
    }
    rows_.erase(rows_.begin(), std::find_if(rows_.begin(), first, MentionsPicture));
  }

  std::vector<size_t> OtherColumns() const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < width_; ++column) {
      const bool filled = std::ranges::any_of(rows_, [&](const io::Record& row) {
        return column < row.cells.size() && !row.cells[column].empty();
      });
      const bool index = column == 0 && !header_.empty() && IsIndex(header_.front());
      if (column != pictures_ && !index && (filled || !NameOf(column).empty()))
        columns.push_back(column);
    }
    return columns;
  }

  std::optional<size_t> FindMasks(std::span<const size_t> others,
                                  const ListOptions& options) const {
    for (const size_t column : others) {
      const bool likely = options.wanted == ListOptions::Wanted::kMasks || others.size() == 1 ||
                          NamesMasks(NameOf(column));
      const bool chosen =
          options.targets.empty() || Lowered(options.targets.front()) == Lowered(NameOf(column));
      if (likely && chosen && HasImageEnding(FirstWhole().cells[column])) return column;
    }
    return std::nullopt;
  }

  std::vector<size_t> ChooseLabels(const std::vector<size_t>& others, const ListOptions& options,
                                   const ImageList& list) const {
    const auto find = [&](const std::string& name) {
      return std::ranges::find(others, Lowered(name),
                               [&](size_t column) { return Lowered(NameOf(column)); });
    };
    if (!header_.empty() && !options.targets.empty()) {
      std::vector<size_t> chosen;
      for (const std::string& name : options.targets) {
        Require(find(name) != others.end(), "{}: it has no column \"{}\" of labels; {}",
                list.source, name, Suggest(name, header_));
        chosen.push_back(*find(name));
      }
      return chosen;
    }
    for (const char* name : {"label", "labels", "class", "target", "category", "tags"}) {
      if (find(name) != others.end()) return {*find(name)};
    }
    const auto is_number = [&](size_t column) {
      return io::ParseNumber(AsNumber(FirstWhole().cells[column], true)).has_value();
    };
    Require(others.size() <= 1 || std::ranges::all_of(others, is_number),
            "{}:{}: this list has several columns; name that of the labels with --target or "
            "image_conf.target, or call it \"label\" in a header",
            list.source, rows_.front().line);
    return others;
  }

  /// Gives a decimal comma, and with `flags` a yes or a no, the spelling of a plain number.
  std::string AsNumber(const std::string& cell, bool flags) const {
    std::string plain = Lowered(cell);
    if (flags && (plain == "true" || plain == "yes")) return "1";
    if (flags && (plain == "false" || plain == "no")) return "0";
    if (separator_ != ',') std::ranges::replace(plain, ',', '.');
    return cell.find(',') != std::string::npos && io::ParseNumber(plain) ? plain : cell;
  }

  const ImageFinder* finder_;
  char separator_;
  std::vector<io::Record> rows_;
  std::vector<std::string> header_;  // Empty if it has none.
  size_t width_ = 0, pictures_ = 0;
};

}  // namespace

bool ReadImageTable(std::string_view text, const ImageFinder& finder, const ListOptions& options,
                    ImageList& list) {
  const std::optional<ImageTable> table = ImageTable::Parse(text, finder);
  return table && table->Fill(options, list);
}

void ReadImageTableInMemory(const io::Path& path, const ListOptions& options, ImageList& list) {
  const ImageFinder finder(*list.tree, path);
  const std::optional<ImageTable> table = ImageTable::FromMemory(path, SIZE_MAX, finder);
  Require(table && table->Fill(options, list), "{}: no column has the paths of images that exist",
          list.source);
}

std::optional<ImageColumn> FindColumnOfImages(const io::Path& file, const std::string& encoding) {
  constexpr size_t kEnough = size_t{1} << 16;
  constexpr size_t kEnoughRows = 64;
  const io::FileTree tree;
  const ImageFinder finder(tree, file);
  if (io::HasRowsInMemory(file)) {
    const std::optional<ImageTable> table = ImageTable::FromMemory(file, kEnoughRows, finder);
    return table ? std::optional(table->Describe()) : std::nullopt;
  }
  std::string text = io::ZipAround(file).empty()
                         ? std::string(io::TextStream(file, encoding).Peek(kEnough))
                         : io::DecodeText(tree.Read(file, UINT64_MAX), file, encoding);
  if (text.size() >= kEnough) text.resize(text.rfind('\n', kEnough) + 1);
  const std::optional<ImageTable> table = ImageTable::Parse(text, finder);
  if (!table) return std::nullopt;
  return table->Describe();
}

}  // namespace singa::data
