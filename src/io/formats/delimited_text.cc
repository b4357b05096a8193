#include "io/formats/delimited_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "io/limits.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

/// How many lines are looked at to tell the separator.
constexpr size_t kSample = 200;

bool IsVisibleAscii(char c) { return static_cast<signed char>(c) > ' '; }

/// Returns a bit for each of the first 64 bytes, which says whether it is the separator.
uint64_t SeparatorsIn(std::string_view text, char separator) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  constexpr uint64_t kLowBits = 0x7F * kOnes;
  constexpr uint64_t kGather = 0x0102040810204080;  // Brings a bit of each byte into the top one.
  std::array<uint64_t, 8> words{};
  std::memcpy(words.data(), text.data(), std::min(text.size(), sizeof(words)));
  uint64_t found = 0;
  for (size_t i = 0; i < words.size(); ++i) {
    const uint64_t others = words[i] ^ (kOnes * static_cast<unsigned char>(separator));
    const uint64_t zeros = ~(((others & kLowBits) + kLowBits) | others | kLowBits);
    found |= ((zeros >> 7) * kGather >> 56) << (8 * i);
  }
  return found;
}

/// It stops once it has more than kMaxColumns. A test of each byte would be slower, as no processor
/// can guess the length of a cell.
void SplitLine(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  size_t start = 0;
  for (size_t first = 0; first < line.size() && cells.size() <= kMaxColumns; first += 64) {
    for (uint64_t ends = SeparatorsIn(line.substr(first), separator); ends != 0; ends &= ends - 1) {
      const size_t end = first + std::countr_zero(ends);
      cells.emplace_back(line.data() + start, end - start);
      start = end + 1;
    }
  }
  cells.push_back(line.substr(start));
  for (std::string_view& cell : cells) {
    if (!cell.empty() && !(IsVisibleAscii(cell.front()) && IsVisibleAscii(cell.back())))
      cell = Trimmed(cell);
  }
}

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

bool RecordReader::Next() {
  while (!stream_.Peek(1).empty()) {
    line_ = stream_.line();
    size_t end = Find('\n', 0);
    RequireShort(end);
    const bool quoted = text().substr(0, end).find('"') != std::string_view::npos;
    if (quoted) {
      const size_t first_line = std::exchange(end, ReadQuotedRecord(false));
      if (end > first_line && SwallowsRows(text().substr(0, end))) end = ReadQuotedRecord(true);
    } else {
      SplitLine(text().substr(0, end), separator_, cells_);
    }
    Require(cells_.size() <= kMaxColumns, "{}:{}: this row has more than {} cells",
            stream_.source(), line_, kMaxColumns);
    stream_.Consume(end + 1);
    if (quoted || cells_.size() > 1 || !cells_.front().empty()) return true;
  }
  return false;
}

size_t RecordReader::Find(char c, size_t from) {
  size_t found = text().find(c, from);
  while (found == std::string_view::npos && text().size() <= kMaxRowBytes && stream_.ReadMore())
    found = text().find(c, from);
  return std::min(found, text().size());
}

size_t RecordReader::EndOfCell(size_t from) {
  size_t end = from;
  do {
    while (end < text().size() && text()[end] != separator_ && text()[end] != '\n') ++end;
    RequireShort(end);
  } while (end == text().size() && stream_.ReadMore());
  return end;
}

void RecordReader::RequireShort(size_t end) const {
  if (end <= kMaxRowBytes) return;
  Fail("{}:{}: this row is longer than {}; is a quote left open?", stream_.source(), line_,
       FormatBytes(kMaxRowBytes));
}

size_t RecordReader::ReadQuotedRecord(bool one_line) {
  unquoted_.clear();
  ends_.clear();
  size_t at = 0;
  for (bool more = true; more && ends_.size() <= kMaxColumns; ++at) {
    at = ReadCell(at, one_line);
    ends_.push_back(unquoted_.size());
    more = at < text().size() && text()[at] != '\n';
  }
  cells_.clear();
  for (size_t start = 0; const size_t end : ends_) {
    const std::string_view cell(unquoted_.data() + start, end - start);
    cells_.push_back(quotes_ == Quotes::kOfProse ? cell : Trimmed(cell));
    start = end;
  }
  return at - 1;
}

size_t RecordReader::ReadCell(size_t start, bool one_line) {
  const size_t before = unquoted_.size();
  const auto take_literally = [&](size_t from) {
    const size_t end = EndOfCell(from);
    unquoted_.resize(before);
    unquoted_ += Trimmed(text().substr(from, end - from));
    return end;
  };
  size_t at = start;
  while (Has(at, ' ')) RequireShort(++at);
  if (!Has(at, '"')) return take_literally(start);
  const bool prose = quotes_ == Quotes::kOfProse;
  const size_t open = at;
  for (; Has(at, '"'); unquoted_ += Has(at, '"') ? "\"" : "") {
    const size_t close = Find('"', at + 1);
    if (close == text().size() || close > kMaxRowBytes) {
      if (!prose) return take_literally(open + 1);
      RequireShort(close);
      Fail("{}:{}: a quote opens here, and is never closed", stream_.source(),
           line_ + std::ranges::count(text().substr(0, open), '\n'));
    }
    unquoted_ += text().substr(at + 1, close - at - 1);
    at = close + 1;
  }
  unquoted_.erase(
      std::remove(unquoted_.begin() + static_cast<ptrdiff_t>(before), unquoted_.end(), '\r'),
      unquoted_.end());
  const bool spans_lines = unquoted_.find('\n', before) != std::string::npos;
  const size_t end = EndOfCell(at);
  const std::string_view rest = text().substr(at, end - at);
  if (Trimmed(rest).empty() && !(one_line && spans_lines)) return end;
  if (spans_lines && !prose) return take_literally(open + 1);
  if (prose || unquoted_.find(separator_, before) == std::string::npos)
    return take_literally(start);
  unquoted_ += rest;
  return end;
}

/// Each line is then a whole row, with its numbers in the same places, or else they are many.
bool RecordReader::SwallowsRows(std::string_view record) const {
  constexpr size_t kManyLines = 8;
  if (quotes_ == Quotes::kOfProse || width_ < 2) return false;
  std::vector<std::string_view> cells;
  std::vector<bool> first;
  bool alike = true;
  size_t lines = 0;
  for (size_t start = 0, end = 0; start < record.size(); start = end + 1, ++lines) {
    end = std::min(record.find('\n', start), record.size());
    SplitLine(record.substr(start, end - start), separator_, cells);
    if (cells.size() != width_) return false;
    std::vector<bool> numbers;
    numbers.reserve(cells.size());
    for (const std::string_view cell : cells) numbers.push_back(ParseNumber(cell).has_value());
    if (lines == 0) first = numbers;
    alike = alike && numbers == first;
  }
  return lines >= kManyLines || (alike && std::ranges::count(first, true) > 0);
}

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

double NumberOrNan(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double value = NAN;
  const char* const end = std::from_chars(cell.data(), cell.data() + cell.size(), value).ptr;
  return end == cell.data() + cell.size() && std::isfinite(static_cast<float>(value)) ? value : NAN;
}

std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most) {
  constexpr size_t kCellsBetweenChecks = size_t{1} << 16;
  std::vector<Record> records;
  TextStream stream(source, text, 1);
  RecordReader reader(stream, separator, RecordReader::Quotes::kMayStray);
  for (size_t cells = 0; records.size() < most && reader.Next();) {
    cells += reader.cells().size();
    if (cells > kCellsBetweenChecks)
      RequireMemory(source, 2 * std::exchange(cells, 0) * sizeof(std::string));
    Record record = reader.ToRecord();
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
      if (!best) best = separator;  // Unless another fits, this one says what is too large.
    }
  }
  return best;
}

}  // namespace singa::io
