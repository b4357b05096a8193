#include "io/formats/delimited_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <span>
#include <utility>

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
  RecordParser(TextStream& stream, char separator, bool prose)
      : stream_(stream), ends_{separator, '\n'}, prose_(prose) {}

  bool done() { return stream_.Peek(1).empty(); }

  Record Next() {
    Record record{stream_.line()};
    if (passed_ >= budgeted_) {
      constexpr size_t kStride = size_t{1} << 17;
      RequireMemory(stream_.source(), kStride * 2 * sizeof(std::string));  // If all are empty.
      budgeted_ = passed_ + kStride;
    }
    at_ = 0;
    for (bool more = true; more; ++at_) {
      Require(record.cells.size() < kMaxColumns, "{}:{}: this row has more than {} cells",
              stream_.source(), record.line, kMaxColumns);
      record.cells.push_back(Cell());
      more = at_ < text().size() && text()[at_] != '\n';
    }
    stream_.Consume(at_);
    passed_ += at_;
    return record;
  }

 private:
  std::string_view text() const { return stream_.window(); }
  bool Has(size_t at, char c) { return stream_.Peek(at + 1).size() > at && text()[at] == c; }

  /// Returns where the next of those characters is, or else the end of the text.
  size_t Find(std::string_view characters, size_t from) {
    size_t found = text().find_first_of(characters, from);
    while (found == std::string_view::npos && text().size() <= kMaxRowBytes && stream_.ReadMore())
      found = text().find_first_of(characters, from);
    return std::min(found, text().size());
  }

  /// Stops at the separator or the newline after it.
  std::string Cell() {
    const size_t start = at_;
    while (Has(at_, ' ')) RequireShort(++at_);
    const bool quoted = Has(at_, '"');
    std::string cell = quoted ? ReadQuoted() : "";
    const std::string_view rest = ReadUnquoted();
    if (!prose_ || !quoted) return std::string(Trimmed(cell += rest));
    if (Trimmed(rest).empty()) return cell;
    at_ = start;
    return std::string(Trimmed(ReadUnquoted()));
  }

  std::string_view ReadUnquoted() {
    const size_t end = Find({ends_.data(), ends_.size()}, at_);
    RequireShort(end);
    const size_t start = std::exchange(at_, end);
    return text().substr(start, end - start);
  }

  std::string ReadQuoted() {
    std::string cell;
    for (const size_t open = at_; Has(at_, '"'); cell += Has(at_, '"') ? "\"" : "") {
      const size_t close = Find("\"", at_ + 1);
      if (close == text().size() && !stream_.ReadMore()) {
        Fail("{}:{}: a quote opens here, and is never closed", stream_.source(),
             stream_.line() + std::ranges::count(text().substr(0, open), '\n'));
      }
      RequireShort(close);
      cell += text().substr(at_ + 1, close - at_ - 1);
      at_ = close + 1;
    }
    std::erase(cell, '\r');
    return cell;
  }

  void RequireShort(size_t end) const {
    if (end <= kMaxRowBytes) return;
    Fail("{}:{}: this row is longer than {}; is a quote left open?", stream_.source(),
         stream_.line(), FormatBytes(kMaxRowBytes));
  }

  TextStream& stream_;  // Its window starts with the record that is being read.
  std::array<char, 2> ends_;
  bool prose_;
  size_t at_ = 0;
  size_t passed_ = 0;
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
  TextStream stream(source, text, 1);
  for (RecordParser parser(stream, separator, false); !parser.done() && records.size() < most;) {
    Record record = parser.Next();
    if (CountFilled(record) == 0) continue;
    Reserve(source, records, records.size() + 1);
    records.push_back(std::move(record));
  }
  return records;
}

std::optional<Record> ReadProseRecord(TextStream& stream, char separator) {
  for (RecordParser parser(stream, separator, true); !parser.done();) {
    if (Record record = parser.Next(); CountFilled(record) > 0) return record;
  }
  return std::nullopt;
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
