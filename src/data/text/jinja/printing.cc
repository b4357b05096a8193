#include "data/text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

std::string NumberText(const Value& number) {
  if (number.is_integral()) return std::to_string(number.integer());
  if (std::isnan(number.real())) return "nan";
  const std::string text = fmt::format("{}", number.real());
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

void AppendQuoted(std::string_view text, TextBuffer& out) {
  const auto has = [&](char mark) { return text.find(mark) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  out += quote;
  while (!text.empty()) {
    const std::string_view character = TakeCharacter(text);
    const int32_t code = CodePointOf(character);
    if (code == quote || code == '\\') out += '\\';
    if (IsPrintable(code)) {
      out += character;
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : (code == '\r' ? "\\r" : "\\t");
    } else if (code < 0x100) {
      out += fmt::format("\\x{:02x}", code);
    } else {
      out += code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  }
  out += quote;
}

void AppendRepr(Budget& budget, const Value& value, TextBuffer& out);

void AppendItems(Budget& budget, const Value& value, std::string_view brackets, TextBuffer& out) {
  out += brackets.front();
  for (size_t at = 0; at < value.items().size(); ++at) {
    if (at > 0) out += value.is(Kind::kDict) && at % 2 == 1 ? ": " : ", ";
    AppendRepr(budget, value.items()[at], out);
  }
  if (value.is(Kind::kTuple) && value.items().size() == 1) out += ',';
  out += brackets.back();
}

void AppendRepr(Budget& budget, const Value& value, TextBuffer& out) {
  const Budget::Level level(budget);
  switch (value.kind()) {
    case Kind::kUndefined:
      out += "Undefined";
      return;
    case Kind::kNone:
      out += "None";
      return;
    case Kind::kBool:
      out += IsTrue(value) ? "True" : "False";
      return;
    case Kind::kInteger:
    case Kind::kFloat:
      out += NumberText(value);
      return;
    case Kind::kString:
      budget.Scan(value.text().size());
      if (value.is_markup()) out += "Markup(";
      AppendQuoted(value.text(), out);
      if (value.is_markup()) out += ')';
      return;
    case Kind::kList:
      return AppendItems(budget, value, "[]", out);
    case Kind::kTuple:
      return AppendItems(budget, value, "()", out);
    case Kind::kDict:
      return AppendItems(budget, value, "{}", out);
    default:
      Fail("writing {} as text is not supported", Describe(value));
  }
}

class JsonWriter {
 public:
  JsonWriter(Budget& budget, const JsonStyle& style)
      : budget_(budget), style_(style), out_(&budget) {}

  std::string_view text() const { return out_; }

  void Write(const Value& value, int depth) {
    const Budget::Level level(budget_);
    if (value.is(Kind::kNone)) {
      out_ += "null";
    } else if (value.is(Kind::kBool)) {
      out_ += IsTrue(value) ? "true" : "false";
    } else if (value.is_number()) {
      Require(std::isfinite(value.real()), "JSON has no form for a number that is not finite");
      out_ += NumberText(value);
    } else if (value.is(Kind::kString)) {
      WriteString(value.text());
    } else if (value.is(Kind::kList) || value.is(Kind::kTuple)) {
      WriteItems(value.items(), "[]", depth);
    } else if (value.is(Kind::kDict)) {
      const Values given = PairsOf(budget_, value);
      ValueBuffer pairs(given.begin(), given.end(), &budget_);
      if (style_.sort_keys)
        std::ranges::sort(pairs,
                          [&](const Value& a, const Value& b) { return Less(budget_, a, b); });
      WriteItems(pairs, "{}", depth);
    } else {
      Fail("JSON has no form for {}", Describe(value));
    }
  }

 private:
  /// The items of an object are pairs.
  void WriteItems(Values items, std::string_view brackets, int depth) {
    out_ += brackets.front();
    for (const Value& item : items) {
      if (&item != items.data()) out_ += style_.item_separator;
      StartLine(depth + 1);
      const bool pair = brackets == "{}";
      if (pair) {
        WriteString(item.items()[0].text());
        out_ += style_.key_separator;
      }
      Write(pair ? item.items()[1] : item, depth + 1);
    }
    if (!items.empty()) StartLine(depth);
    out_ += brackets.back();
  }

  void StartLine(int depth) {
    if (!style_.indent) return;
    budget_.Step(depth);
    out_ += '\n';
    for (int level = 0; level < depth; ++level) out_ += *style_.indent;
  }

  void WriteString(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\n\r\t\b\f";
    constexpr std::string_view kLetters = "\"\\nrtbf";
    budget_.Scan(text.size());
    out_ += '"';
    while (!text.empty()) {
      const std::string_view character = TakeCharacter(text);
      const auto first = static_cast<uint8_t>(character.front());
      if (first >= ' ' && first != '"' && first != '\\' && (first < 0x7F || !style_.ensure_ascii)) {
        out_ += character;
      } else if (const size_t at = kEscaped.find(character); at != std::string_view::npos) {
        out_ += {'\\', kLetters[at]};
      } else if (const int32_t code = CodePointOf(character); code < 0x10000) {
        out_ += fmt::format("\\u{:04x}", code);
      } else {
        out_ += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    }
    out_ += '"';
  }

  Budget& budget_;
  const JsonStyle& style_;
  TextBuffer out_;
};

}  // namespace

std::string_view ToText(Budget& budget, const Value& value) {
  if (value.is(Kind::kString)) return value.text();
  if (value.is(Kind::kUndefined)) return "";
  TextBuffer text(&budget);
  AppendRepr(budget, value, text);
  return NewString(budget, {text}).text();
}

Value ToJson(Budget& budget, const Value& value, const JsonStyle& style) {
  JsonWriter writer(budget, style);
  writer.Write(value, 0);
  return NewString(budget, {writer.text()});
}

}  // namespace singa::data::jinja
