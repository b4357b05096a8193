#include "data/text/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <vector>

#include "data/dataset.h"
#include "data/text/tokenizer/unicode.h"
#include "io/table/cell_text.h"

namespace singa::data {
namespace {

using Word = std::vector<int32_t>;

/// Chinese and Japanese. Each of their characters is taken for a word.
bool IsUnspaced(int32_t code) {
  return (code >= 0x3040 && code <= 0x9FFF) || (code >= 0x20000 && code <= 0x3FFFF);
}

bool IsLetter(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ME;
}

/// Calls `visit` with each run of letters and digits in small letters, and with each symbol.
template <typename Visit>
void ForEachWord(std::string_view text, const Visit& visit) {
  Word word;
  const auto end_word = [&] {
    if (!word.empty()) visit(word);
    word.clear();
  };
  for (text = text.substr(0, tokenization::ValidUtf8Length(text)); !text.empty();) {
    const auto [code, length] = tokenization::FirstCharacter(text);
    text.remove_prefix(length);
    const utf8proc_category_t category = utf8proc_category(code);
    const bool alone = IsUnspaced(code) || code == '?' || code == '!' ||
                       (category >= UTF8PROC_CATEGORY_SM && category <= UTF8PROC_CATEGORY_SO);
    const bool joins = !alone && (IsLetter(code) || category == UTF8PROC_CATEGORY_ND);
    if (!joins) end_word();
    if (joins || alone) word.push_back(utf8proc_tolower(code));
    if (alone) end_word();
  }
  end_word();
}

}  // namespace

double CountWords(std::string_view text) {
  double count = 0;
  ForEachWord(text, [&](const Word& word) {
    if (std::ranges::all_of(word, IsLetter)) count += IsUnspaced(word.front()) ? 0.5 : 1;
  });
  return count;
}

bool HoldsSentences(const io::Table& table, size_t column) {
  constexpr size_t kLookedAt = 2000;
  constexpr size_t kMostCategories = 50;
  constexpr double kFewestWords = 2.5;
  std::unordered_set<std::string_view> distinct;
  size_t cells = 0;
  double words = 0;
  for (size_t row = 0; const std::string_view cell : table.columns[column]) {
    if (row++ % (1 + table.rows() / kLookedAt) != 0 || io::IsMissing(cell)) continue;
    ++cells;
    distinct.insert(cell);
    // A path or an address has words too, but no spaces between them.
    const bool ascii = std::ranges::all_of(cell, [](unsigned char byte) { return byte < 0x80; });
    words += ascii && cell.find(' ') == std::string::npos ? 1 : CountWords(cell);
  }
  return distinct.size() > std::min(kMostCategories, cells / 2) &&
         words >= kFewestWords * static_cast<double>(cells);
}

void CountInBuckets(std::string_view text, std::span<float> buckets) {
  constexpr size_t kRun = 4;
  const auto count = [&](std::span<const int32_t> letters, uint64_t seed) {
    const uint64_t hash = HashOf(std::as_bytes(letters), seed);
    ++buckets[hash % buckets.size()];
    return hash;
  };
  uint64_t before = 2;
  Word spaced;
  ForEachWord(tokenization::ToNormalForm(text.substr(0, tokenization::ValidUtf8Length(text)),
                                         {.compatibility = true, .composed = true}),
              [&](const Word& word) {
                count(word, before);
                before = count(word, 0);
                spaced.assign(word.size() + 2, ' ');
                std::ranges::copy(word, spaced.begin() + 1);
                for (size_t at = 0; at + kRun <= spaced.size(); ++at)
                  count(std::span(spaced).subspan(at, kRun), 1);
              });
  float total = 0;
  for (const float each : buckets) total += each;
  for (float& each : buckets) each = each > 0 ? std::sqrt(each / total) : 0;
}

}  // namespace singa::data
