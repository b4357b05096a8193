#pragma once

#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace singa::cli {

using Json = nlohmann::ordered_json;

/// "421,738"
std::string FormatCount(int64_t count);
/// "12s", "3m 05s" or "2h 14m".
std::string FormatDuration(std::chrono::duration<double> duration);
/// "3.21 G", to go before a unit.
std::string FormatLarge(double amount);

inline double Mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

/// Prints aligned columns. Those from `first_number` on are aligned to the right.
void PrintTable(std::vector<std::vector<std::string>> rows, size_t first_number);
/// JSON on one line, in which text that is not UTF-8 does no harm.
std::string ToLine(const Json& json);
/// A text that a spreadsheet would run gets an apostrophe first.
std::string CsvCell(std::string text);
void PrintNotice(const std::string& notice);

}  // namespace singa::cli
