#pragma once

// Wording that messages share, and the matching of names.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace singa {

/// What to say after "there is no such X": `did you mean "nearest"?` when a choice is close to
/// `word`, and otherwise the choices.
std::string Suggest(std::string_view word, std::span<const std::string> choices);

/// "a, b, c", or "a, b and 7 more" beyond `most` items.
std::string ListSome(std::span<const std::string> items, size_t most = 8);

/// With small letters for the capitals of ASCII.
std::string Lowered(std::string text);

/// What each * stands for, if the pattern fits the whole name. Each takes as little as it can.
std::optional<std::vector<std::string_view>> MatchPattern(std::string_view pattern,
                                                          std::string_view name);

/// Returns the pattern with each * replaced by the next of the runs, of which there must be enough.
std::string FillPattern(std::string_view pattern, std::span<const std::string_view> runs);

/// "512 B", "1.5 KiB", "20.0 MiB", ...
std::string FormatBytes(size_t bytes);

}  // namespace singa
