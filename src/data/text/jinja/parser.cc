#include "data/text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "data/text/jinja/expression_parser.h"
#include "data/text/jinja/token_cursor.h"

namespace singa::data::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(TokenCursor& cursor) : cursor_(cursor) {}

  /// Reads statements up to the tag with one of the names `ends`, and stops before that name. With
  /// no names, it reads to the end of the template. `line` is where the block was opened.
  Node ParseBody(std::initializer_list<std::string_view> ends, int line) {
    Node body = cursor_.Make(Syntax::kBody);
    while (!cursor_.At(Token::Type::kEnd)) {
      const Token& token = cursor_.Take();
      if (token.type == Token::Type::kText) {
        cursor_.Adopt(body, {Syntax::kString, token.line, {}, token.text});
        continue;
      }
      if (token.type == Token::Type::kOpenOutput) {
        cursor_.Adopt(body, ParseTuple(cursor_));
      } else if (std::ranges::any_of(ends, [&](auto end) { return cursor_.At(end); })) {
        return body;
      } else {
        cursor_.Adopt(body, cursor_.Nested([&] { return ParseStatement(); }));
      }
      cursor_.ExpectClose();
    }
    if (ends.size() > 0)
      cursor_.Refuse(line, fmt::format("this block has no \"{}\"", *std::rbegin(ends)));
    return body;
  }

 private:
  /// What the statements that are being read are within.
  struct Context {
    bool scope = false;
    bool loop = false;
  };

  /// Reads from a tag's name up to the end of its last tag.
  Node ParseStatement() {
    const int line = cursor_.Peek().line;
    const std::string& name = cursor_.ExpectName();
    if (name == "if") return ParseIf(line);
    if (name == "for") return ParseFor(line);
    if (name == "set") return ParseSet(line);
    if (name == "macro") return ParseMacro(line);
    if (name == "generation")
      return cursor_.Make(Syntax::kScope, ParseBlock("endgeneration", line));
    if (name == "break" || name == "continue") {
      if (!context_.loop) cursor_.Refuse(line, fmt::format("\"{}\" is outside a loop", name));
      return cursor_.Make(name == "break" ? Syntax::kBreak : Syntax::kContinue);
    }
    if (name.starts_with("end") || name == "else" || name == "elif")
      cursor_.Refuse(line, fmt::format("\"{}\" does not belong to the block that is open", name));
    cursor_.Refuse(line, fmt::format("the tag \"{}\" is not supported", name));
  }

  /// Reads the end of a tag, and then a body with a scope of its own.
  Node ParseScoped(std::initializer_list<std::string_view> ends, int line, bool loop) {
    cursor_.ExpectClose();
    const Context outer = std::exchange(context_, {.scope = true, .loop = loop});
    Node body = ParseBody(ends, line);
    context_ = outer;
    return body;
  }

  Node ParseBlock(std::string_view end, int line) {
    Node body = ParseScoped({end}, line, false);
    cursor_.Take();
    return body;
  }

  Node ParseIf(int line) {
    Node node = cursor_.Make(Syntax::kIf);
    do {
      cursor_.Adopt(node, ParseTuple(cursor_));
      cursor_.ExpectClose();
      cursor_.Adopt(node, ParseBody({"elif", "else", "endif"}, line));
    } while (cursor_.Skip("elif"));
    if (cursor_.Skip("else")) {
      cursor_.ExpectClose();
      cursor_.Adopt(node, cursor_.Constant(Value::Bool(true)));
      cursor_.Adopt(node, ParseBody({"endif"}, line));
    }
    cursor_.Take();
    return node;
  }

  Node ParseTarget() {
    const auto parse_one = [&] {
      if (!cursor_.Skip("(")) return cursor_.Named(Syntax::kVariable);
      Node inner = cursor_.Nested([&] { return ParseTarget(); });
      cursor_.Expect(")");
      return inner;
    };
    Node first = parse_one();
    if (!cursor_.At(",")) return first;
    Node tuple = cursor_.Make(Syntax::kTuple, std::move(first));
    while (cursor_.Skip(",")) cursor_.Adopt(tuple, parse_one());
    return tuple;
  }

  Node ParseFor(int line) {
    Node node = cursor_.Make(Syntax::kFor);
    cursor_.Adopt(node, ParseTarget());
    cursor_.Expect("in");
    cursor_.Adopt(node, ParseTuple(cursor_, false));
    cursor_.Adopt(
        node, cursor_.Skip("if") ? ParseExpression(cursor_) : cursor_.Constant(Value::Bool(true)));
    if (cursor_.At("recursive")) cursor_.Refuse(line, "a \"recursive\" loop is not supported");
    cursor_.Adopt(node, ParseScoped({"else", "endfor"}, line, true));
    cursor_.Adopt(node, cursor_.Skip("else") ? ParseScoped({"endfor"}, line, context_.loop)
                                             : cursor_.Make(Syntax::kBody));
    cursor_.Take();
    return node;
  }

  Node ParseSet(int line) {
    Node target = ParseTarget();
    if (target.syntax == Syntax::kVariable && cursor_.Skip(".")) {
      target = cursor_.Make(Syntax::kAttribute, std::move(target));
      target.text = cursor_.ExpectName();
    }
    Node node = cursor_.Make(Syntax::kSet, std::move(target));
    if (cursor_.At("|")) cursor_.Refuse(line, "a filter on a \"set\" block is not supported");
    cursor_.Adopt(node, cursor_.Skip("=")
                            ? ParseTuple(cursor_)
                            : cursor_.Make(Syntax::kCapture, ParseBlock("endset", line)));
    return node;
  }

  Node ParseMacro(int line) {
    if (context_.scope) cursor_.Refuse(line, "a macro within a loop or macro is not supported");
    Node macro = cursor_.Named(Syntax::kMacro);
    std::vector<Node> parameters;
    for (cursor_.Expect("("); !cursor_.Skip(")");) {
      if (!parameters.empty()) cursor_.Expect(",");
      Node& parameter = parameters.emplace_back(cursor_.Named(Syntax::kNamed));
      if (cursor_.Skip("=")) cursor_.Adopt(parameter, ParseExpression(cursor_));
    }
    cursor_.Adopt(macro, ParseBlock("endmacro", line));
    for (Node& parameter : parameters) cursor_.Adopt(macro, std::move(parameter));
    return macro;
  }

  TokenCursor& cursor_;
  Context context_;
};

}  // namespace

Program Parse(std::string_view text, std::string_view source) {
  constexpr size_t kMaxTemplateBytes = size_t{1} << 20;
  Require(text.size() <= kMaxTemplateBytes, "{}: the template is longer than 1 MiB", source);
  TokenCursor cursor(Tokenize(text, source), source);
  Node body = StatementParser(cursor).ParseBody({}, 1);
  return {std::move(body), cursor.Symbols()};
}

}  // namespace singa::data::jinja
