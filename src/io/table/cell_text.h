#pragma once

// The words in a table's cells, which people spell in many ways.

#include <string>
#include <string_view>

namespace singa::io {

/// Returns whether the cell is empty, or "NA" or another word that names nothing.
bool IsMissing(std::string_view cell);
/// The same where a number or a date belongs. There "-", "None", "inf" and "#DIV/0!" count too.
bool IsMissingNumber(std::string_view cell);

enum class LetterCase : bool { kKept, kFolded };

/// Returns the text in Unicode's form NFKC, without invisible characters, and with one space for
/// each run of white space.
std::string Normalized(std::string_view text, LetterCase letters = LetterCase::kFolded);

/// Returns what all the spellings of a column's name have in common: "Sale Price", "sale_price" and
/// "SalePrice" have one key.
std::string HeaderKey(std::string_view name);

}  // namespace singa::io
