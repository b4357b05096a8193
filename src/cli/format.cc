#include "cli/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "cli/terminal.h"
#include "core/printable.h"

namespace singa::cli {
namespace {

/// A formula can do harm only through a function, another program or another sheet. Keys such as
/// "@ann" and "+1 (555) 0100" have none of those.
bool CallsSomething(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (text.starts_with('=')) return true;
  if (text.empty() || std::string_view("+-@").find(text.front()) == std::string_view::npos)
    return false;
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || std::isalpha(c) != 0; };
  return text.find_first_of("(|!") != std::string_view::npos &&
         std::ranges::any_of(text, is_letter);
}

}  // namespace

std::string FormatLarge(double amount) {
  for (const char* prefix : {"", "k", "M", "G"}) {
    if (amount < 999.5) return fmt::format("{:.3g} {}", amount, prefix);
    amount /= 1000;
  }
  return fmt::format("{:.3g} T", amount);
}

void PrintTable(std::vector<std::vector<std::string>> rows, size_t first_number) {
  std::vector<size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);  // Escapes take room.
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += i < first_number ? fmt::format("{:<{}}  ", row[i], widths[i])
                               : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string ToLine(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string CsvCell(std::string text) {
  if (CallsSomething(text)) text.insert(0, "'");
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

void PrintNotice(const std::string& notice) { StderrDisplay()->Print("singa: note: " + notice); }

}  // namespace singa::cli
