#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/printable.h"
#include "data/text/jinja/lexer.h"
#include "data/text/jinja/syntax.h"

namespace singa::data::jinja {

/// The state that the parsers of statements and of expressions share.
class TokenCursor {
 public:
  TokenCursor(std::vector<Token> tokens, std::string_view source)
      : tokens_(std::move(tokens)), source_(source) {
    SymbolOf("loop");
  }

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool At(Token::Type type) const { return Peek().type == type; }
  /// Whether that name or symbol comes next.
  bool At(std::string_view word, size_t ahead = 0) const {
    const Token& token = Peek(ahead);
    return (token.type == Token::Type::kName || token.type == Token::Type::kSymbol) &&
           token.text == word;
  }
  const Token& Take() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  bool Skip(std::string_view word) {
    const bool there = At(word);
    if (there) ++at_;
    return there;
  }
  void Expect(std::string_view word) {
    if (!Skip(word)) RefuseNext(fmt::format("\"{}\"", word));
  }
  const std::string& ExpectName() {
    if (!At(Token::Type::kName)) RefuseNext("a name");
    return Take().text;
  }
  void ExpectClose() {
    if (!At(Token::Type::kClose)) RefuseNext("the end of the tag");
    Take();
  }

  [[noreturn]] void Refuse(int line, std::string_view reason) const {
    Fail("{}:{}: {}", source_, line, reason);
  }
  [[noreturn]] void RefuseNext(std::string_view wanted) const {
    Refuse(Peek().line, fmt::format("expected {}, and found \"{}\"", wanted,
                                    Printable(Peek().text.substr(0, 40))));
  }

  /// A node on the line of the last token that was taken.
  template <typename... Children>
  Node Make(Syntax syntax, Children... children) const {
    Node node{syntax, tokens_[std::clamp<size_t>(at_, 1, tokens_.size()) - 1].line};
    (Adopt(node, std::move(children)), ...);
    return node;
  }
  Node Constant(const Value& value) const {
    Node node = Make(Syntax::kConstant);
    node.constant = value;
    return node;
  }
  /// A node for the name that comes next, with its symbol.
  Node Named(Syntax syntax) {
    const std::string& name = ExpectName();
    Node node = Make(syntax);
    node.text = name;
    node.symbol = SymbolOf(name);
    return node;
  }
  void Adopt(Node& parent, Node child) const {
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.height > kMaxHeight) RefuseNesting();
    parent.children.push_back(std::move(child));
  }

  /// Runs a parser that may recurse.
  template <typename Parse>
  Node Nested(const Parse& parse) {
    if (++depth_ > kMaxDepth) RefuseNesting();
    Node node = parse();
    --depth_;
    return node;
  }

  std::vector<std::string> Symbols() const {
    std::vector<std::string> names(symbols_.size());
    for (const auto& [name, symbol] : symbols_) names[symbol] = name;
    return names;
  }

 private:
  static constexpr int kMaxDepth = 64;
  static constexpr int kMaxHeight = 200;

  int SymbolOf(const std::string& name) {
    return symbols_.try_emplace(name, static_cast<int>(symbols_.size())).first->second;
  }
  [[noreturn]] void RefuseNesting() const { Refuse(Peek().line, "this is nested too deeply"); }

  std::vector<Token> tokens_;
  std::string_view source_;
  size_t at_ = 0;
  int depth_ = 0;
  std::map<std::string, int> symbols_;
};

}  // namespace singa::data::jinja
