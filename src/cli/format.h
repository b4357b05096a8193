#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "core/units.h"

namespace singa::cli {

using Json = nlohmann::ordered_json;

/// "3.21 G", to go before a unit.
std::string FormatLarge(double amount);

/// Prints aligned columns. Those from `first_number` on are aligned to the right.
void PrintTable(std::vector<std::vector<std::string>> rows, size_t first_number);
/// JSON on one line, in which text that is not UTF-8 does no harm.
std::string ToLine(const Json& json);
/// A text that a spreadsheet would run gets an apostrophe first.
std::string CsvCell(std::string text);
void PrintNotice(const std::string& notice);

}  // namespace singa::cli
