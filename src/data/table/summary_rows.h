#pragma once

#include "io/table/table.h"

namespace singa::data {

enum class Summaries : bool { kNamed, kAny };

/// Takes out the rows that only sum up or average others, and names them in the table's remarks.
/// A word such as "Total" shows one, together with its numbers or its empty cells. With kAny, the
/// numbers of the last row are enough.
void DropSummaryRows(io::Table& table, Summaries which);

}  // namespace singa::data
