#pragma once

// Free text in the cells of a table.

#include <span>
#include <string_view>

#include "io/table/table.h"

namespace singa::data {

/// Returns about how many words a text has. Numbers do not count, and two characters of a script
/// that is written without spaces count as one.
double CountWords(std::string_view text);

/// Whether the column's cells are phrases, and too many different ones to be categories.
bool HoldsSentences(const io::Table& table, size_t column);

/// Counts the text's words, pairs of words and runs of letters in `buckets`, which must be zeros,
/// and gives them the length 1. docs/formats.md has the method, on which stored models depend.
void CountInBuckets(std::string_view text, std::span<float> buckets);

}  // namespace singa::data
