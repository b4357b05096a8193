#include "io/prototxt/scan.h"

#include <map>
#include <utility>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

namespace pb = google::protobuf;

void RequireEnumValue(const pb::FieldDescriptor& field, const Tokenizer::Token& token) {
  const pb::EnumDescriptor& type = *field.enum_type();
  // A number would tie the job to field numbers, which are free to change.
  if (token.type == Tokenizer::TYPE_IDENTIFIER && type.FindValueByName(token.text)) return;
  std::string word = token.text;
  if (token.type == Tokenizer::TYPE_STRING) {
    Tokenizer::ParseString(token.text, &word);
    Require(!type.FindValueByName(word), "write {} without quotes", word);
  }
  std::vector<std::string> names;
  names.reserve(type.value_count());
  for (int i = 0; i < type.value_count(); ++i) names.emplace_back(type.value(i)->name());
  Fail("\"{}\" is not a valid {}; {}", word, std::string(field.name()), Suggest(word, names));
}

/// Follows the tokens through the schema.
class Scanner {
 public:
  Scanner(const std::string& text, const pb::Descriptor& root, StrayExtensions stray)
      : tokens_(text), stray_(stray), scan_{text}, levels_{{&root}} {}

  Scan Run() && {
    try {
      tokens_.Next();
      while (!tokens_.ended() && Step()) {
      }
    } catch (const InputError& error) {
      scan_.problem = tokens_.failure().value_or(
          Problem{tokens_.current().line, tokens_.current().column, error.what()});
    }
    return std::move(scan_);
  }

 private:
  struct Level {
    const pb::Descriptor* message;
    LiftedBlock::Link link = {};                 ///< How its parent holds it.
    const pb::FieldDescriptor* field = nullptr;  ///< The one whose value is expected.
    bool in_list = false;
    std::map<const pb::FieldDescriptor*, int> counts = {};
  };

  /// Goes past at least one token. False if it has lost its way.
  bool Step() {
    Level& level = levels_.back();
    const pb::FieldDescriptor* const field = level.field;
    const char symbol = tokens_.symbol();
    if (field == nullptr &&
        (symbol == '[' || tokens_.current().type == Tokenizer::TYPE_IDENTIFIER)) {
      ReadName(level);
      return true;
    }
    if (symbol == '[' || symbol == ']') level.in_list = symbol == '[';
    if (symbol != ':' && symbol != '-' && !level.in_list) level.field = nullptr;
    if (symbol == '{' || symbol == '<') {
      if (field == nullptr || field->message_type() == nullptr) return false;
      levels_.push_back({field->message_type(), {field, level.counts[field]++}});
    } else if (symbol == '}' || symbol == '>') {
      Require(levels_.size() > 1, "this closes nothing");
      levels_.pop_back();
    } else if (symbol == '\0' && field != nullptr && field->enum_type() != nullptr &&
               field->file() == levels_.front().message->file()) {
      RequireEnumValue(*field, tokens_.current());
    }
    tokens_.Next();
    return true;
  }

  void ReadName(Level& level) {
    const Tokenizer::Token first = tokens_.current();
    const size_t begin = OffsetOf(first);
    if (!tokens_.Skip('[')) {
      const pb::FieldDescriptor& field = FindField(*level.message, first.text);
      tokens_.Next();
      if (field.message_type() == UserConfProto::descriptor()) {
        Lift(first, begin, &field, "");
      } else {
        level.field = &field;
      }
      return;
    }
    scan_.stopped_in_block = true;
    const std::string name = ReadDottedName(tokens_);
    level.field = level.message->file()->pool()->FindExtensionByName(name);
    const pb::FieldDescriptor* const home = level.message->FindFieldByName("user_conf");
    Require(level.field != nullptr || home != nullptr || stray_ == StrayExtensions::kDrop,
            "neither this program nor a plug-in defines the extension [{}]", name);
    Require(tokens_.Skip(']'), "the name of an extension ends with ]");
    scan_.stopped_in_block = false;
    if (level.field != nullptr) return;
    const bool colon = tokens_.symbol() == ':';
    Lift(first, begin, home, colon && !IsBlockNext() ? name.substr(name.rfind('.') + 1) : "");
  }

  /// Whether a brace follows the current token, a colon.
  bool IsBlockNext() {
    const size_t next = scan_.text.find_first_not_of(" \t\r\n", OffsetOf(tokens_.current()) + 1);
    return next != std::string::npos && (scan_.text[next] == '{' || scan_.text[next] == '<');
  }

  /// Reads the options of a field that began at `first`. Without a `home`, they are dropped.
  void Lift(const Tokenizer::Token& first, size_t begin, const pb::FieldDescriptor* home,
            const std::string& name) {
    LiftedBlock block{.line = first.line, .column = first.column};
    scan_.stopped_in_block = true;
    ReadOptions(tokens_, name, block.options);
    Require(!tokens_.failed(), "cannot read this");
    scan_.stopped_in_block = false;
    const size_t end = tokens_.ended() ? scan_.text.size() : OffsetOf(tokens_.current());
    for (char& c : std::span(scan_.text).subspan(begin, end - begin)) {
      if (c != '\n' && c != '\t') c = ' ';
    }
    if (home == nullptr) return;
    for (const Level& level : std::span(levels_).subspan(1)) block.trail.push_back(level.link);
    block.trail.push_back({home, 0});
    scan_.blocks.push_back(std::move(block));
  }

  /// Tokens are asked for in their order. The tokenizer has a tab stop at every eighth column.
  size_t OffsetOf(const Tokenizer::Token& token) {
    for (; offset_ < scan_.text.size() &&
           std::pair(line_, column_) < std::pair(token.line, token.column);
         ++offset_) {
      const char c = scan_.text[offset_];
      if (c == '\n') ++line_;
      column_ = c == '\n' ? 0 : column_ + (c == '\t' ? 8 - column_ % 8 : 1);
    }
    return offset_;
  }

  Tokens tokens_;
  StrayExtensions stray_;
  Scan scan_;
  std::vector<Level> levels_;
  size_t offset_ = 0;
  int line_ = 0, column_ = 0;  // Of offset_.
};

}  // namespace

Scan ScanPrototxt(const std::string& text, const pb::Descriptor& root, StrayExtensions stray) {
  return Scanner(text, root, stray).Run();
}

/// When a closing brace is missing, each later one closes the wrong block, and the outermost is
/// left open. So the indentation decides: it blames the first block that a line steps out of.
std::optional<Problem> FindUnclosedBrace(const std::string& text) {
  struct Block {
    Problem unclosed;
    int indent;
  };
  std::vector<Block> open;
  std::optional<Problem> suspect;
  bool indented = false;
  int line = -1;
  int indent = 0;
  Tokens tokens(text);
  while (tokens.Next()) {
    const Tokenizer::Token& token = tokens.current();
    const bool closes = tokens.symbol() == '}';
    if (std::exchange(line, token.line) != token.line) {
      indent = token.column;
      indented = indented || indent > 0;
      if (!suspect && !open.empty() && indent + static_cast<int>(closes) <= open.back().indent) {
        suspect = open.back().unclosed;
      }
    }
    if (tokens.symbol() == '{')
      open.push_back({{line, token.column, "this is never closed"}, indent});
    if (closes && open.empty()) return {};
    if (closes) open.pop_back();
  }
  if (open.empty() || tokens.failed()) return {};
  return indented && suspect ? suspect : open.back().unclosed;
}

}  // namespace singa::io
