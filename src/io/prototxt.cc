#include "io/prototxt.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <optional>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

namespace pb = google::protobuf;
using Tokenizer = pb::io::Tokenizer;

constexpr int kMaxNesting = 64;

struct Problem {
  int line, column;  ///< From 0.
  std::string message;
};

class FirstProblem final : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (problem) return;
    problem = {line, column, std::string(message)};
    if (problem->message.find("non ascii") != std::string::npos) {
      problem->message = "this character is not ASCII; look for a no-break space or a curly quote";
    }
  }

  std::optional<Problem> problem;
};

std::string Place(const std::string& source, int line, int column) {
  if (source.empty() || line < 0) return source;
  return fmt::format("{}:{}:{}", source, line + 1, column + 1);
}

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

/// The tokens of a text, up to its first lexical error.
class Tokens {
 public:
  explicit Tokens(const std::string& text) : stream_(text.data(), static_cast<int>(text.size())) {
    tokenizer_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokenizer_.set_allow_f_after_float(true);
  }

  bool Next() { return tokenizer_.Next() && !failed(); }
  bool failed() const { return errors_.problem.has_value(); }
  const Tokenizer::Token& current() { return tokenizer_.current(); }
  /// 0 unless the current token is a symbol.
  char symbol() { return current().type == Tokenizer::TYPE_SYMBOL ? current().text[0] : '\0'; }

 private:
  pb::io::ArrayInputStream stream_;
  FirstProblem errors_;
  Tokenizer tokenizer_{&stream_, &errors_};
};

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

/// Finds the first unknown field or enum value. Protobuf's parser finds them too, but it points
/// past the word and does not tell what would have been right.
std::optional<Problem> FindMisspelling(const std::string& text, const pb::Descriptor& root) {
  Tokens tokens(text);
  struct Level {
    const pb::Descriptor* message;
    const pb::FieldDescriptor* field = nullptr;  // The one whose value is expected.
    bool in_list = false;
  };
  std::vector<Level> levels = {{&root}};
  while (tokens.Next()) {
    const Tokenizer::Token& token = tokens.current();
    Level& level = levels.back();
    const pb::FieldDescriptor* field = level.field;
    const char symbol = tokens.symbol();
    if (symbol == '[') level.in_list = true;
    if (symbol == ']') level.in_list = false;
    if (symbol == ':' || symbol == '-') continue;
    if (!level.in_list) level.field = nullptr;
    try {
      if (symbol == '{' || symbol == '<') {
        if (field == nullptr || field->message_type() == nullptr) return {};
        levels.push_back({field->message_type()});
      } else if (symbol == '}' || symbol == '>') {
        Require(levels.size() > 1, "this closes nothing");
        levels.pop_back();
      } else if (symbol == '\0' && field != nullptr && field->enum_type() != nullptr) {
        RequireEnumValue(*field, token);
      } else if (token.type == Tokenizer::TYPE_IDENTIFIER && field == nullptr) {
        level.field = &FindField(*level.message, token.text);
      }
    } catch (const InputError& error) {
      return Problem{token.line, token.column, error.what()};
    }
  }
  return {};
}

void RecordPlaces(const pb::Message& message, const pb::TextFormat::ParseInfoTree& tree,
                  const std::string& source, const std::string& parent, SourceMap& map) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    std::string where;
    for (int i = 0; i < count; ++i) {
      const int index = field->is_repeated() ? i : -1;
      const std::string path = FieldPath(parent, *field, index);
      // The items of a [list] have one place between them.
      const auto location = tree.GetLocation(field, index);
      if (location.line >= 0) where = Place(source, location.line, location.column);
      if (!where.empty()) map.Set(path, where);
      if (const auto* nested = tree.GetTreeForNested(field, index)) {
        RecordPlaces(index < 0 ? reflection.GetMessage(message, field)
                               : reflection.GetRepeatedMessage(message, field, index),
                     *nested, source, path, map);
      }
    }
  }
}

}  // namespace

void SourceMap::Set(const std::string& path, std::string where) {
  for (const char* separator : {".", "["}) {
    const std::string prefix = path + separator;
    auto inner = places_.lower_bound(prefix);
    while (inner != places_.end() && inner->first.starts_with(prefix)) inner = places_.erase(inner);
  }
  places_[path] = std::move(where);
}

std::string SourceMap::Locate(std::string path) const {
  if (!places_.contains(path) && places_.contains(path + "[0]")) path += "[0]";
  while (!path.empty()) {
    if (const auto found = places_.find(path); found != places_.end()) return found->second;
    const size_t cut = path.find_last_of(".[");
    path.resize(cut == std::string::npos ? 0 : cut);
  }
  return source_;
}

std::string FieldPath(std::string_view parent, const pb::FieldDescriptor& field, int index) {
  const std::string path = JoinPath(parent, field.name());
  return field.is_repeated() ? fmt::format("{}[{}]", path, index) : path;
}

SourceMap ParsePrototxt(const std::string& text, const std::string& source, pb::Message& message) {
  FirstProblem syntax;
  pb::TextFormat::ParseInfoTree tree;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&syntax);
  parser.WriteLocationsTo(&tree);
  parser.SetRecursionLimit(kMaxNesting);
  const bool parsed = parser.ParseFromString(text, &message);

  // Past the first problem, each search may have lost its way.
  std::optional<Problem> problem = FindMisspelling(text, *message.GetDescriptor());
  if (!parsed) {
    const Problem first = syntax.problem.value_or(Problem{-1, 0, "cannot parse this"});
    for (const Problem& other : {first, FindUnclosedBrace(text).value_or(first)}) {
      if (!problem ||
          std::pair(other.line, other.column) < std::pair(problem->line, problem->column)) {
        problem = other;
      }
    }
  }
  if (problem) {
    Fail("{}{}{}", Place(source, problem->line, problem->column), source.empty() ? "" : ": ",
         problem->message);
  }
  SourceMap map(source);
  RecordPlaces(message, tree, source, "", map);
  return map;
}

std::string PrintPrototxt(const pb::Message& message) {
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(false);  // Escaped, a path in any encoding is valid text.
  std::string text;
  printer.PrintToString(message, &text);
  return text;
}

const pb::FieldDescriptor& FindField(const pb::Descriptor& message, const std::string& name) {
  if (const pb::FieldDescriptor* field = message.FindFieldByName(name)) return *field;
  std::vector<std::string> names;
  names.reserve(message.field_count());
  for (int i = 0; i < message.field_count(); ++i) names.emplace_back(message.field(i)->name());
  Fail("there is no field \"{}\" here; {}", name, Suggest(name, names));
}

}  // namespace singa::io
