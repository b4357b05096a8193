#include "data/text/jinja/lexer.h"

#include <algorithm>

#include "core/check.h"
#include "core/printable.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsInName(char c) {
  return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Jinja reads every line end as a newline, and drops the one that ends the template.
std::string WithPlainLineEnds(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

class Lexer {
 public:
  Lexer(std::string_view text, std::string_view source)
      : text_(WithPlainLineEnds(text)), rest_(text_), source_(source) {}

  std::vector<Token> Run() {
    while (!rest_.empty()) {
      ReadText();
      if (rest_.empty()) break;
      const char kind = Take(2).back();
      if (rest_.starts_with('-') || rest_.starts_with('+')) Take(1);
      if (kind == '#') {
        SkipComment();
      } else {
        ReadTag(kind == '%');
      }
    }
    tokens_.push_back({Type::kEnd, "", line_});
    return std::move(tokens_);
  }

 private:
  using Type = Token::Type;

  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  char Peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  void Emit(Type type, size_t size) {
    const int line = line_;
    tokens_.push_back({type, std::string(Take(size)), line});
  }
  void SkipSpaces() { Take(rest_.size() - StripLeft(rest_).size()); }

  /// Reads up to the next tag or comment.
  void ReadText() {
    size_t end = rest_.find('{');
    while (end != std::string_view::npos &&
           std::string_view("{%#").find(Peek(end + 1)) == std::string_view::npos)
      end = rest_.find('{', end + 1);
    const bool starts_line = rest_.size() == text_.size() || *(rest_.data() - 1) == '\n';
    const int line = line_;
    std::string_view text = Take(end);
    if (Peek(2) == '-') {
      text = StripRight(text);
    } else if (!rest_.empty() && Peek(1) != '{' && Peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && StripLeft(text.substr(last_line)).empty())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) tokens_.push_back({Type::kText, std::string(text), line});
  }

  /// Takes the end of a tag or comment, if that comes next, and the white space that goes with it.
  bool TakeEnd(std::string_view end) {
    const bool output = end == "}}";
    const char sign = Peek(0) == '-' || (Peek(0) == '+' && !output) ? Peek(0) : '\0';
    const size_t start = sign == '\0' ? 0 : 1;
    if (!rest_.substr(start).starts_with(end)) return false;
    Take(start + end.size());
    if (sign == '-') SkipSpaces();
    if (sign == '\0' && !output && rest_.starts_with('\n')) Take(1);
    return true;
  }

  void SkipComment() {
    for (const int line = line_; !TakeEnd("#}"); Take(1))
      Require(!rest_.empty(), "{}:{}: the comment that opens here is never closed", source_, line);
  }

  void ReadTag(bool block) {
    const int opened = line_;
    tokens_.push_back({block ? Type::kOpenBlock : Type::kOpenOutput, block ? "{%" : "{{", opened});
    const char* const end = block ? "%}" : "}}";
    for (int braces = 0;;) {
      SkipSpaces();
      Require(!rest_.empty(), "{}:{}: the tag that opens here is never closed", source_, opened);
      if (const int line = line_; braces == 0 && TakeEnd(end)) {
        tokens_.push_back({Type::kClose, end, line});
        return;
      }
      if (Peek(0) == '{') ++braces;
      if (Peek(0) == '}' && braces > 0) --braces;
      ReadToken();
    }
  }

  void ReadToken() {
    if (Peek(0) == '"' || Peek(0) == '\'') return ReadString();
    if (IsDigit(Peek(0))) return Emit(Type::kNumber, NumberSize());
    if (IsInName(Peek(0)))
      return Emit(Type::kName, std::ranges::find_if_not(rest_, IsInName) - rest_.begin());
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return Emit(Type::kSymbol, 2);
    }
    if (std::string_view("+-*/%~<>=()[]{},.:|").find(Peek(0)) == std::string_view::npos)
      Fail("{}:{}: \"{}\" has no meaning here", source_, line_, Printable(TakeCharacter(rest_)));
    Emit(Type::kSymbol, 1);
  }

  size_t NumberSize() const {
    const auto after_digits = [&](size_t at) {
      while (IsDigit(Peek(at)) || (Peek(at) == '_' && IsDigit(Peek(at + 1)))) ++at;
      return at;
    };
    size_t end = after_digits(0);
    if (*(rest_.data() - 1) == '.') return end;  // As in `pairs.0.1`.
    if (Peek(end) == '.' && IsDigit(Peek(end + 1))) end = after_digits(end + 1);
    const size_t exponent = end + (Peek(end + 1) == '+' || Peek(end + 1) == '-' ? 2 : 1);
    const bool has_exponent = (Peek(end) == 'e' || Peek(end) == 'E') && IsDigit(Peek(exponent));
    return has_exponent ? after_digits(exponent) : end;
  }

  void ReadString() {
    Token token{Type::kString, "", line_};
    for (const char quote = Take(1).front(); !rest_.starts_with(quote);) {
      Require(rest_.size() > 1, "{}:{}: the string that opens here is never closed", source_,
              token.line);
      const char c = Take(1).front();
      token.text += c == '\\' ? ReadEscape() : std::string(1, c);
    }
    Take(1);
    tokens_.push_back(std::move(token));
  }

  /// Reads what follows a backslash.
  std::string ReadEscape() {
    constexpr std::string_view kLetters = "nrtabfv\\'\"";
    constexpr std::string_view kMeanings = "\n\r\t\a\b\f\v\\'\"";
    if (Peek(0) >= '0' && Peek(0) <= '7')
      return ReadCodePoint(rest_.substr(0, 3).find_first_not_of("01234567"), 8);
    const char letter = Take(1).front();
    if (const size_t at = kLetters.find(letter); at != std::string_view::npos)
      return {kMeanings[at]};
    if (const size_t at = std::string_view("xuU").find(letter); at != std::string_view::npos)
      return ReadCodePoint(size_t{2} << at, 16);
    Require(letter != 'N', "{}:{}: the escape \\N is not supported", source_, line_);
    return letter == '\n' ? "" : std::string{'\\', letter};
  }

  std::string ReadCodePoint(size_t size, int base) {
    const std::string_view digits = Take(base == 8 ? std::min<size_t>(size, 3) : size);
    const uint32_t code = NumberSpelled<uint32_t>(digits, base).value_or(UINT32_MAX);
    Require(code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF),
            "{}:{}: the escape with \"{}\" names no character", source_, line_, Printable(digits));
    return Utf8Of(static_cast<int32_t>(code));
  }

  std::string text_;
  std::string_view rest_, source_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(std::string_view text, std::string_view source) {
  return Lexer(text, source).Run();
}

}  // namespace singa::data::jinja
