#include "io/formats/delimited_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <span>

#include "core/check.h"
#include "core/text.h"
#include "io/limits.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

/// How many lines are looked at to tell the separator.
constexpr size_t kSample = 200;

class RecordParser {
 public:
  RecordParser(std::string_view text, char separator, std::string_view source)
      : text_(text), source_(source), ends_{separator, '\n'} {}

  bool done() const { return at_ >= text_.size(); }

  Record Next() {
    Record record{line_};
    first_line_ = line_;
    start_ = at_;
    if (at_ >= budgeted_) {
      constexpr size_t kStride = size_t{1} << 17;
      RequireMemory(source_, kStride * 2 * sizeof(std::string));  // If every cell is empty.
      budgeted_ = at_ + kStride;
    }
    for (bool more = true; more; ++at_) {
      Require(record.cells.size() < kMaxColumns, "{}:{}: this row has more than {} cells", source_,
              first_line_, kMaxColumns);
      record.cells.push_back(Cell());
      more = !done() && text_[at_] != '\n';
    }
    ++line_;
    return record;
  }

 private:
  /// Stops at the separator or the newline after it.
  std::string Cell() {
    std::string cell;
    const size_t first = std::min(text_.find_first_not_of(' ', at_), text_.size());
    if (text_.substr(first).starts_with('"')) {
      at_ = first;
      ReadQuoted(cell);
    }
    const size_t end =
        std::min(text_.find_first_of(std::string_view(ends_.data(), 2), at_), text_.size());
    RequireShort(end);
    cell += text_.substr(at_, end - at_);
    at_ = end;
    return std::string(Trimmed(cell));
  }

  void ReadQuoted(std::string& cell) {
    for (; at_ < text_.size() && text_[at_] == '"';
         cell += text_.substr(at_).starts_with('"') ? "\"" : "") {
      const size_t close = text_.find('"', at_ + 1);
      Require(close != std::string_view::npos, "{}:{}: a quote opens here, and is never closed",
              source_, line_);
      RequireShort(close);
      cell += text_.substr(at_ + 1, close - at_ - 1);
      at_ = close + 1;
    }
    line_ += std::ranges::count(cell, '\n');
    std::erase(cell, '\r');
  }

  void RequireShort(size_t end) const {
    if (end - start_ <= kMaxRowBytes) return;
    Fail("{}:{}: this row is longer than {}; is a quote left open?", source_, first_line_,
         FormatBytes(kMaxRowBytes));
  }

  std::string_view text_, source_;
  std::array<char, 2> ends_;
  size_t at_ = 0;
  int64_t line_ = 1;
  size_t start_ = 0;  // Of the record that is being read, like the next.
  int64_t first_line_ = 1;
  size_t budgeted_ = size_t{1} << 12;  // The cells of the text up to here fit in memory.
};

/// The number of cells that most of them have, and how many do.
std::pair<size_t, size_t> UsualWidthOf(std::span<const Record> records) {
  std::map<size_t, size_t> counts;
  for (const Record& record : records) ++counts[record.cells.size()];
  std::pair<size_t, size_t> usual;
  for (const auto& [width, count] : counts) {
    if (count >= usual.second) usual = {width, count};
  }
  return usual;
}

}  // namespace

size_t CountFilled(const Record& record) {
  return record.cells.size() - std::ranges::count(record.cells, "");
}

std::string_view Trimmed(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool IsMissing(std::string_view cell) {
  constexpr std::array<std::string_view, 10> kWords = {"",    "NA",  "N/A",  "n/a",  "#N/A",
                                                       "NaN", "nan", "null", "NULL", "?"};
  return std::ranges::count(kWords, cell) > 0;
}

std::optional<double> ParseNumber(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double value = NAN;
  const char* const end = std::from_chars(cell.data(), cell.data() + cell.size(), value).ptr;
  return end == cell.data() + cell.size() && std::isfinite(static_cast<float>(value))
             ? std::optional(value)
             : std::nullopt;
}

std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most) {
  std::vector<Record> records;
  for (RecordParser parser(text, separator, source); !parser.done() && records.size() < most;) {
    Record record = parser.Next();
    if (CountFilled(record) == 0) continue;
    Reserve(source, records, records.size() + 1);
    records.push_back(std::move(record));
  }
  return records;
}

std::optional<char> GuessSeparator(std::string_view text) {
  std::optional<char> best;
  size_t most = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    try {
      const auto [width, count] = UsualWidthOf(ParseRecords(text, separator, "the table", kSample));
      if (width < 2 || count <= most) continue;
      best = separator;
      most = count;
    } catch (const InputError&) {
      if (!best) best = separator;  // Unless another fits, this one says where the quote is.
    }
  }
  return best;
}

}  // namespace singa::io
