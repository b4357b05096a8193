#include "io/prototxt/user_conf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"

namespace singa::io {
namespace {

namespace pb = google::protobuf;

std::string ReadValue(Tokens& tokens) {
  if (tokens.current().type == Tokenizer::TYPE_STRING) {
    std::string text;  // Neighbouring strings are one.
    for (; !tokens.ended() && tokens.current().type == Tokenizer::TYPE_STRING; tokens.Next()) {
      Tokenizer::ParseStringAppend(tokens.current().text, &text);
    }
    return Quoted(text);
  }
  std::string word = tokens.Skip('-') ? "-" : "";
  Require(!tokens.ended() && tokens.symbol() == '\0', "a value is missing here");
  word += tokens.current().text;
  tokens.Next();
  return word;
}

/// Writing a name again adds to its list.
void ReadValues(Tokens& tokens, WrittenOption field, std::vector<WrittenOption>& options) {
  const auto name_of = [](const WrittenOption& written) { return written.option.name(); };
  const auto known = std::ranges::find(options, field.option.name(), name_of);
  UserOptionProto& option =
      (known != options.end() ? *known : options.emplace_back(std::move(field))).option;
  if (!tokens.Skip('[')) {
    option.add_value(ReadValue(tokens));
    return;
  }
  for (bool first = true; !tokens.Skip(']'); first = false) {
    Require(first || tokens.Skip(','), "a list goes on with a comma, or ends with ]");
    option.add_value(ReadValue(tokens));
  }
}

void ReadField(Tokens& tokens, WrittenOption field, int depth,
               std::vector<WrittenOption>& options) {
  const bool colon = tokens.Skip(':');
  const char close = tokens.symbol() == '<' ? '>' : '}';
  if (!tokens.Skip('{') && !tokens.Skip('<')) {
    Require(!field.option.name().empty(), "options go in a block, as in {{ name: value }}");
    Require(colon, "a colon is missing after {}", field.option.name());
    ReadValues(tokens, std::move(field), options);
  } else {
    Require(depth < kMaxNesting, "options are nested too deeply");
    while (!tokens.Skip(close)) {
      WrittenOption inner{{}, tokens.current().line, tokens.current().column};
      inner.option.set_name(JoinPath(field.option.name(), ReadDottedName(tokens)));
      ReadField(tokens, std::move(inner), depth + 1, options);
    }
  }
  if (!tokens.Skip(',')) tokens.Skip(';');
}

class OptionPrinter final : public pb::TextFormat::MessagePrinter {
 public:
  void Print(const pb::Message& message, bool /*single_line_mode*/,
             pb::TextFormat::BaseTextGenerator* generator) const override {
    for (const UserOptionProto& option : dynamic_cast<const UserConfProto&>(message).option()) {
      generator->PrintString(
          option.value_size() == 1
              ? fmt::format("{}: {}\n", option.name(), option.value(0))
              : fmt::format("{}: [{}]\n", option.name(), fmt::join(option.value(), ", ")));
    }
  }
};

}  // namespace

std::string ReadDottedName(Tokens& tokens) {
  std::string name;
  do {
    Require(!tokens.ended() && tokens.current().type == Tokenizer::TYPE_IDENTIFIER,
            "a name, or the end of the block, is missing here");
    name = JoinPath(name, tokens.current().text);
    tokens.Next();
  } while (tokens.Skip('.'));
  return name;
}

void ReadOptions(Tokens& tokens, const std::string& name, std::vector<WrittenOption>& options) {
  WrittenOption field{{}, tokens.current().line, tokens.current().column};
  field.option.set_name(name);
  ReadField(tokens, std::move(field), 0, options);
}

void PrintOptionsAsWritten(pb::TextFormat::Printer& printer) {
  printer.RegisterMessagePrinter(UserConfProto::descriptor(), new OptionPrinter);  // It owns this.
}

std::string Quoted(const std::string& text) {
  std::string word = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    word += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return word + '"';
}

std::string Unquoted(const std::string& word) {
  std::string text = word;
  if (word.starts_with('"')) Tokenizer::ParseString(word, &text);
  return text;
}

}  // namespace singa::io
