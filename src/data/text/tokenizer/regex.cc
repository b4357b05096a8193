#include "data/text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {
namespace {

// White space is spelled out, as PCRE2's \s has U+180E and Unicode's property does not.
constexpr std::string_view kSpaces =
    R"(\t-\r\x{20}\x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
constexpr std::string_view kAllButSpaces =
    R"(\x{0}-\x{8}\x{E}-\x{1F}!-\x{84}\x{86}-\x{9F}\x{A1}-\x{167F}\x{1681}-\x{1FFF})"
    R"(\x{200B}-\x{2027}\x{202A}-\x{202E}\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{10FFFF})";

[[noreturn]] void RefuseSyntax(std::string_view syntax) {
  Fail("\"{}\" in a regular expression is not supported", syntax);
}

/// `rest` starts with a backslash and one more character.
std::string TranslateEscape(std::string_view rest, bool in_class) {
  const char letter = rest[1];
  if (letter == 's' || letter == 'S') {
    if (in_class) return std::string(letter == 's' ? kSpaces : kAllButSpaces);
    return fmt::format("[{}{}]", letter == 's' ? "" : "^", kSpaces);
  }
  if (letter == 'p' || letter == 'P') {
    // Only general categories agree: PCRE2 takes the name of a script for its extensions too.
    const std::string_view property = rest.substr(0, rest.find('}'));
    if (property.size() > std::string_view(R"(\p{Lu)").size() || property.find('{') != 2)
      RefuseSyntax(fmt::format("{}}}", property));
  }
  const bool differs = std::string_view("bBcCEgGhHKMNQRuvVwWXyY").find(letter) != std::string::npos;
  if (differs) RefuseSyntax(rest.substr(0, 2));
  return std::string(rest.substr(0, 2));
}

/// Refuses the start of `rest` if it means one thing to Oniguruma, and another to PCRE2.
void RequireCommonSyntax(std::string_view rest, bool in_class) {
  if (in_class) {
    if (rest.starts_with('[') || rest.starts_with("&&")) RefuseSyntax(rest.substr(0, 2));
    return;
  }
  for (const std::string_view syntax : {"{,", "(*", "(?m", "(?s", "(?x", "[]", "[^]"}) {
    if (rest.starts_with(syntax)) RefuseSyntax(syntax);
  }
  if (rest.starts_with('{')) {
    const size_t end = std::min(rest.find_first_not_of("0123456789,", 1), rest.size());
    if (end > 1 && rest.substr(end).starts_with("}+")) RefuseSyntax(rest.substr(0, end + 2));
  }
}

std::string TranslateExpression(std::string_view rest) {
  std::string translated;
  bool in_class = false;
  while (!rest.empty()) {
    if (rest.starts_with('\\') && rest.size() > 1) {
      translated += TranslateEscape(rest, in_class);
      // The braces of \p{L} and \x{20} are no repeat.
      const bool braces = rest.substr(2).starts_with('{') && rest.find_first_of("pPx") == 1;
      const size_t end = braces ? std::min(rest.find('}'), rest.size()) : 2;
      translated += rest.substr(2, end - 2);
      rest.remove_prefix(end);
      continue;
    }
    RequireCommonSyntax(rest, in_class);
    in_class = in_class ? rest.front() != ']' : rest.front() == '[';
    translated += rest.front();
    rest.remove_prefix(1);
  }
  return translated;
}

std::string Pcre2Message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR CodeUnits(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

template <typename T>
using Pcre2Pointer = std::unique_ptr<T, void (*)(T*)>;

/// What one thread needs to match any expression.
struct MatchScratch {
  static constexpr size_t kMostStack = size_t{64} << 20;

  MatchScratch() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    pcre2_set_heap_limit(context.get(), kMostStack >> 10);
  }

  Pcre2Pointer<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Pcre2Pointer<pcre2_match_context> context{pcre2_match_context_create(nullptr),
                                            pcre2_match_context_free};
  Pcre2Pointer<pcre2_jit_stack> stack{pcre2_jit_stack_create(32 << 10, kMostStack, nullptr),
                                      pcre2_jit_stack_free};
};

}  // namespace

class Pattern::Compiled {
 public:
  explicit Compiled(const std::string& expression) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(CodeUnits(expression), expression.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr));
    if (!code_) Fail("the regular expression is malformed: {}", Pcre2Message(error));
    jit_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0;
  }

  std::optional<Match> Search(std::string_view text, size_t from) const {
    thread_local const MatchScratch scratch;
    pcre2_set_match_limit(scratch.context.get(),
                          std::min<size_t>(100'000 + 16 * (text.size() - from), UINT32_MAX));
    const int result = (jit_ ? pcre2_jit_match : pcre2_match)(
        code_.get(), CodeUnits(text), text.size(), from, PCRE2_NO_UTF_CHECK, scratch.data.get(),
        scratch.context.get());
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0)
      Fail("the tokenizer's regular expression gave up on this text: {}", Pcre2Message(result));
    const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(scratch.data.get());
    return Match{ends[0], ends[1]};
  }

 private:
  Pcre2Pointer<pcre2_code> code_{nullptr, pcre2_code_free};
  bool jit_ = false;
};

Pattern Pattern::Regex(std::string_view expression) {
  constexpr size_t kLongest = 1 << 14;
  Require(expression.size() <= kLongest, "a regular expression may have {} bytes", kLongest);
  Pattern pattern;
  pattern.compiled_ = std::make_shared<const Compiled>(TranslateExpression(expression));
  return pattern;
}

Pattern Pattern::Literal(std::string text) {
  Require(!text.empty(), "the string to look for is empty");
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::Read(const Component& pattern) {
  const bool literal = pattern["Regex"].IsNull();
  const std::string& text = pattern[literal ? "String" : "Regex"].Text();
  try {
    return literal ? Literal(text) : Regex(text);
  } catch (const InputError& error) {
    pattern.Refuse(error.what());
  }
}

std::optional<Pattern::Match> Pattern::Next(std::string_view text,
                                            std::optional<Match> last) const {
  if (text.empty()) return std::nullopt;
  const size_t from = last ? last->end : 0;
  if (is_literal()) {
    const size_t begin = text.find(literal_, from);
    if (begin == std::string_view::npos) return std::nullopt;
    return Match{begin, begin + literal_.size()};
  }
  if (from == text.size()) return std::nullopt;
  const std::optional<Match> match = compiled_->Search(text, from);
  // An empty match does not count where the last one ended.
  if (!last || !match || match->end > from) return match;
  return compiled_->Search(text, from + FirstCharacter(text.substr(from)).length);
}

std::string Pattern::ReplaceAll(std::string_view text, std::string_view content,
                                size_t most) const {
  std::string result;
  result.reserve(text.size());
  size_t done = 0;
  for (auto match = Next(text); match; match = Next(text, match)) {
    result.append(text.substr(done, match->begin - done)).append(content);
    Require(result.size() <= most, "the tokenizer's replacements make a text far too long");
    done = match->end;
  }
  return result.append(text.substr(done));
}

}  // namespace singa::data::tokenization
