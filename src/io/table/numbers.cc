#include "io/table/numbers.h"

#include <algorithm>
#include <array>
#include <string>

#include "io/formats/delimited_text.h"

namespace singa::io {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text = Trimmed(text.substr(prefix.size()));
  return true;
}

/// Returns whether it has taken a minus.
bool TakeSign(std::string_view& text) {
  if (TakePrefix(text, "-") || TakePrefix(text, "−") || TakePrefix(text, "–")) return true;
  TakePrefix(text, "+");
  return false;
}

/// Takes the digits and the marks between them. Each mark that only ever groups becomes a space.
std::string TakeDigits(std::string_view& text) {
  constexpr std::array<std::string_view, 8> kMarks = {
      ".", ",", " ", "'", "’", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89"};
  std::string digits;
  while (!text.empty()) {
    size_t size = 1;
    char c = text.front();
    if (!IsDigit(c)) {
      const auto* const mark = std::ranges::find_if(
          kMarks, [&](std::string_view each) { return text.starts_with(each); });
      if (mark == kMarks.end() || text.size() == mark->size() || !IsDigit(text[mark->size()]))
        break;
      size = mark->size();
      if (c != '.' && c != ',') c = ' ';
    }
    digits += c;
    text.remove_prefix(size);
  }
  return digits;
}

std::string_view TakeExponent(std::string_view& text) {
  if (!text.starts_with('e') && !text.starts_with('E')) return {};
  const size_t first = text.size() > 1 && (text[1] == '+' || text[1] == '-') ? 2 : 1;
  const size_t end = std::min(text.find_first_not_of("0123456789", first), text.size());
  const std::string_view exponent = text.substr(0, end > first ? end : 0);
  text.remove_prefix(exponent.size());
  return exponent;
}

/// Groups have three digits, or as in India two before the last.
bool IsWellGrouped(std::string_view whole) {
  const size_t first = whole.find_first_of("., ");
  if (first == std::string_view::npos) return true;
  if (first == 0 || first > 3 || whole.front() == '0') return false;
  for (size_t at = first, next = 0; at < whole.size(); at = next) {
    next = std::min(whole.find_first_of("., ", at + 1), whole.size());
    const size_t size = next - at - 1;
    const bool indian = size == 2 && next < whole.size() && whole[first] == ',';
    if (whole[at] != whole[first] || (size != 3 && !indian)) return false;
  }
  return true;
}

double ValueOf(std::string_view digits, std::string_view exponent, char decimal) {
  const size_t mark = std::min(digits.find(decimal), digits.size());
  const std::string_view fraction = digits.substr(std::min(mark + 1, digits.size()));
  if (!IsWellGrouped(digits.substr(0, mark)) || !std::ranges::all_of(fraction, IsDigit)) return NAN;
  std::string plain(digits.substr(0, mark));
  std::erase_if(plain, [](char c) { return !IsDigit(c); });
  plain.append(".").append(fraction).append(exponent);
  return ParseNumber(plain).value_or(NAN);
}

/// As "kg", "m2", "°C" and "km/h" are.
bool IsUnit(std::string_view text) {
  constexpr size_t kLongest = 12;
  if (text.size() > 1 && (text.ends_with("m2") || text.ends_with("m3"))) text.remove_suffix(1);
  const auto starts = [](unsigned char c) {
    return c >= 0x80 || c == '%' || c == '$' || c == '"' ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  return !text.empty() && text.size() <= kLongest && starts(text.front()) &&
         std::ranges::all_of(text,
                             [&](char c) { return starts(c) || c == '/' || c == '.' || c == ' '; });
}

/// Nearly all cells are such.
std::optional<WrittenNumber> ReadPlain(std::string_view cell) {
  const std::optional<double> value = ParseNumber(cell);
  if (!value) return std::nullopt;
  if (!IsDigit(cell.front()) && cell.front() != '.') cell.remove_prefix(1);
  const size_t point = std::find(cell.begin(), cell.end(), '.') - cell.begin();
  if (point == cell.size()) return WrittenNumber{*value, *value};
  const bool may_group = point >= 1 && point <= 3 && cell.size() == point + 4 &&
                         cell.front() != '0' && IsDigit(cell[point + 1]) &&
                         IsDigit(cell[point + 2]);
  return WrittenNumber{*value, may_group ? std::rint(*value * 1000) : NAN};
}

}  // namespace

bool IsCurrency(std::string_view unit) {
  constexpr std::array<std::string_view, 44> kCurrencies = {
      "$",   "€",   "£",   "¥",   "￥",  "₹",   "₩",   "₽",   "₺",   "₪",   "₫",
      "₱",   "฿",   "₦",   "R$",  "US$", "A$",  "C$",  "HK$", "Rs",  "Rs.", "Rp",
      "kr",  "kr.", "Fr.", "zł",  "Kč",  "USD", "EUR", "GBP", "CHF", "JPY", "CNY",
      "INR", "CAD", "AUD", "BRL", "SEK", "NOK", "DKK", "PLN", "MXN", "RUB", "ZAR"};
  return std::ranges::count(kCurrencies, unit) > 0;
}

std::optional<WrittenNumber> ReadNumber(std::string_view cell) {
  if (std::optional<WrittenNumber> plain = ReadPlain(cell)) return plain;
  if (std::ranges::none_of(cell, IsDigit)) return std::nullopt;
  bool negative = cell.starts_with('(') && cell.ends_with(')');  // As accountants write it.
  if (negative) cell = Trimmed(cell.substr(1, cell.size() - 2));
  negative = TakeSign(cell) || negative;
  std::string_view unit;
  if (const size_t end = cell.find_first_of("0123456789-+");
      IsCurrency(Trimmed(cell.substr(0, end)))) {
    unit = Trimmed(cell.substr(0, end));
    cell.remove_prefix(end);
    negative = TakeSign(cell) || negative;
  }
  const std::string digits = TakeDigits(cell);
  const std::string_view exponent = TakeExponent(cell);
  cell = Trimmed(cell);
  if (digits.empty() || (!cell.empty() && (!unit.empty() || !IsUnit(cell)))) return std::nullopt;
  const double sign = negative ? -1 : 1;
  const WrittenNumber number{sign * ValueOf(digits, exponent, '.'),
                             sign * ValueOf(digits, exponent, ','), cell.empty() ? unit : cell};
  return std::isnan(number.with_point) && std::isnan(number.with_comma) ? std::nullopt
                                                                        : std::optional(number);
}

}  // namespace singa::io
