#pragma once

// Making any bytes safe to show. The command line has its own copy.

#include <string>
#include <string_view>

namespace singa {

/// Valid UTF-8 whose only control characters are tabs and line ends. Another control character
/// becomes an escape such as \u001b, which means the same within a JSON string. A byte that is not
/// UTF-8 becomes one such as \xe9, so different names stay different.
std::string Printable(std::string_view bytes);

/// How many of a stream's last bytes must wait for the next, as they may start a character or a
/// line end.
size_t UnfinishedBytes(std::string_view bytes);

}  // namespace singa
