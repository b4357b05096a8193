// From the loosest to the tightest: `if`, `or`, `and`, `not`, comparisons, `+ -`, `~`, `* / // %`,
// filters and tests, signs, and then attributes, subscripts and calls.

#include "data/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

/// Calls `parse_item` for each item up to `close`, which a comma may come before.
template <typename ParseItem>
void ParseItemsUpTo(TokenCursor& cursor, std::string_view close, const ParseItem& parse_item) {
  while (!cursor.Skip(close)) {
    parse_item();
    if (!cursor.At(close)) cursor.Expect(",");
  }
}

Node ParseNumber(TokenCursor& cursor) {
  const int line = cursor.Peek().line;
  std::string digits = cursor.Take().text;
  std::erase(digits, '_');
  if (digits.find_first_of(".eE") == std::string::npos) {
    if (const auto integer = NumberSpelled<int64_t>(digits))
      return cursor.Constant(Value::Integer(*integer));
  } else if (const auto real = NumberSpelled<double>(digits)) {
    return cursor.Constant(Value::Float(*real));
  }
  cursor.Refuse(line, "this number is out of range");
}

Node ParsePrimary(TokenCursor& cursor) {
  if (cursor.Skip("true") || cursor.Skip("True")) return cursor.Constant(Value::Bool(true));
  if (cursor.Skip("false") || cursor.Skip("False")) return cursor.Constant(Value::Bool(false));
  if (cursor.Skip("none") || cursor.Skip("None")) return cursor.Constant(Value::None());
  if (cursor.At(Token::Type::kName)) return cursor.Named(Syntax::kVariable);
  if (cursor.At(Token::Type::kNumber)) return ParseNumber(cursor);
  if (cursor.At(Token::Type::kString)) {
    Node string = cursor.Make(Syntax::kString);
    while (cursor.At(Token::Type::kString)) string.text += cursor.Take().text;
    return string;
  }
  if (cursor.Skip("(")) {
    Node inner = cursor.At(")") ? cursor.Make(Syntax::kTuple) : ParseTuple(cursor);
    cursor.Expect(")");
    return inner;
  }
  const bool list = cursor.Skip("[");
  if (!list && !cursor.Skip("{")) cursor.RefuseNext("a value");
  Node node = cursor.Make(list ? Syntax::kList : Syntax::kDict);
  ParseItemsUpTo(cursor, list ? "]" : "}", [&] {
    cursor.Adopt(node, ParseExpression(cursor));
    if (list) return;
    cursor.Expect(":");
    cursor.Adopt(node, ParseExpression(cursor));
  });
  return node;
}

/// Reads on from the opening parenthesis.
void ParseArguments(TokenCursor& cursor, Node& call) {
  ParseItemsUpTo(cursor, ")", [&] {
    if (cursor.At("*") || cursor.At("**"))
      cursor.Refuse(cursor.Peek().line, "unpacking arguments with \"*\" is not supported");
    if (!cursor.At("=", 1)) return cursor.Adopt(call, ParseExpression(cursor));
    Node named = cursor.Named(Syntax::kNamed);
    cursor.Take();
    cursor.Adopt(named, ParseExpression(cursor));
    cursor.Adopt(call, std::move(named));
  });
}

/// Reads on from the opening bracket.
Node ParseSubscript(TokenCursor& cursor, Node object) {
  const auto bound = [&] {
    return cursor.At(":") || cursor.At("]") ? cursor.Constant(Value::None())
                                            : ParseExpression(cursor);
  };
  if (cursor.At("]")) cursor.RefuseNext("an index");
  Node node = cursor.Make(Syntax::kItem, std::move(object), bound());
  if (cursor.Skip(":")) {
    node.syntax = Syntax::kSlice;
    cursor.Adopt(node, bound());
    cursor.Adopt(node, cursor.Skip(":") ? bound() : cursor.Constant(Value::None()));
  }
  cursor.Expect("]");
  return node;
}

Node ParsePostfix(TokenCursor& cursor, Node node) {
  while (true) {
    if (cursor.Skip("[")) {
      node = ParseSubscript(cursor, std::move(node));
    } else if (cursor.Skip("(")) {
      node = cursor.Make(Syntax::kCall, std::move(node));
      ParseArguments(cursor, node);
    } else if (!cursor.Skip(".")) {
      return node;
    } else if (cursor.At(Token::Type::kNumber)) {
      node = cursor.Make(Syntax::kItem, std::move(node), ParseNumber(cursor));
    } else {
      node = cursor.Make(Syntax::kAttribute, std::move(node));
      node.text = cursor.ExpectName();
    }
  }
}

Node ParseSigned(TokenCursor& cursor) {
  if (!cursor.At("-") && !cursor.At("+")) return ParsePostfix(cursor, ParsePrimary(cursor));
  Node zero = cursor.Constant(Value::Integer(0));
  const Operator op = cursor.Take().text == "-" ? Operator::kSubtract : Operator::kAdd;
  Node node = cursor.Make(Syntax::kBinary, std::move(zero),
                          cursor.Nested([&] { return ParseSigned(cursor); }));
  node.op = op;
  return node;
}

/// Reads on from `is`. One argument needs no parentheses, as in `n is divisibleby 3`.
Node ParseTest(TokenCursor& cursor, Node operand) {
  const bool negated = cursor.Skip("not");
  Node test = cursor.Make(Syntax::kTest, std::move(operand));
  test.text = cursor.ExpectName();
  test.builtin = FindTest(test.text);
  const bool has_argument = (cursor.At(Token::Type::kName) && !cursor.At("else") &&
                             !cursor.At("or") && !cursor.At("and")) ||
                            cursor.At(Token::Type::kString) || cursor.At(Token::Type::kNumber) ||
                            cursor.At("[") || cursor.At("{");
  if (cursor.Skip("(")) {
    ParseArguments(cursor, test);
  } else if (has_argument) {
    cursor.Adopt(test, ParsePostfix(cursor, ParsePrimary(cursor)));
  }
  if (negated) return cursor.Make(Syntax::kNot, std::move(test));
  return test;
}

Node ParseFilters(TokenCursor& cursor, Node operand) {
  while (true) {
    if (cursor.Skip("is")) {
      operand = ParseTest(cursor, std::move(operand));
    } else if (cursor.Skip("|")) {
      operand = cursor.Make(Syntax::kFilter, std::move(operand));
      operand.text = cursor.ExpectName();
      operand.builtin = FindFilter(operand.text);
      if (cursor.Skip("(")) ParseArguments(cursor, operand);
    } else {
      return operand;
    }
  }
}

/// Takes the operator that comes next if it is from `first` to `last`.
std::optional<Operator> TakeOperator(TokenCursor& cursor, Operator first, Operator last) {
  const bool not_in = cursor.At("not") && cursor.At("in", 1);
  const std::string& word = cursor.Peek().text;
  const std::optional<Operator> op = not_in ? Operator::kNotIn : OperatorSpelled(word);
  if (!op || *op < first || *op > last || !cursor.At(word)) return std::nullopt;
  cursor.Take();
  if (not_in) cursor.Take();
  return op;
}

Node ParseArithmetic(TokenCursor& cursor, size_t level = 0) {
  constexpr std::array kLevels = {std::pair(Operator::kAdd, Operator::kSubtract),
                                  std::pair(Operator::kConcatenate, Operator::kConcatenate),
                                  std::pair(Operator::kMultiply, Operator::kModulo)};
  if (level == kLevels.size()) {
    Node operand = ParseFilters(cursor, ParseSigned(cursor));
    if (cursor.At("**")) cursor.Refuse(cursor.Peek().line, "\"**\" is not supported");
    return operand;
  }
  Node node = ParseArithmetic(cursor, level + 1);
  while (const auto op = TakeOperator(cursor, kLevels.at(level).first, kLevels.at(level).second)) {
    node = cursor.Make(Syntax::kBinary, std::move(node));
    node.op = *op;
    cursor.Adopt(node, ParseArithmetic(cursor, level + 1));
  }
  return node;
}

Node ParseComparison(TokenCursor& cursor) {
  Node first = ParseArithmetic(cursor);
  std::optional<Operator> op = TakeOperator(cursor, Operator::kEqual, Operator::kNotIn);
  if (!op) return first;
  Node chain = cursor.Make(Syntax::kComparison, std::move(first));
  for (; op; op = TakeOperator(cursor, Operator::kEqual, Operator::kNotIn)) {
    Node link = cursor.Make(Syntax::kBinary, ParseArithmetic(cursor));
    link.op = *op;
    cursor.Adopt(chain, std::move(link));
  }
  return chain;
}

Node ParseNot(TokenCursor& cursor) {
  if (!cursor.Skip("not")) return ParseComparison(cursor);
  return cursor.Make(Syntax::kNot, cursor.Nested([&] { return ParseNot(cursor); }));
}

Node ParseAnd(TokenCursor& cursor) {
  Node node = ParseNot(cursor);
  while (cursor.Skip("and")) node = cursor.Make(Syntax::kAnd, std::move(node), ParseNot(cursor));
  return node;
}

Node ParseOr(TokenCursor& cursor) {
  Node node = ParseAnd(cursor);
  while (cursor.Skip("or")) node = cursor.Make(Syntax::kOr, std::move(node), ParseAnd(cursor));
  return node;
}

}  // namespace

Node ParseExpression(TokenCursor& cursor) {
  return cursor.Nested([&] {
    Node node = ParseOr(cursor);
    while (cursor.Skip("if")) {
      node = cursor.Make(Syntax::kConditional, ParseOr(cursor), std::move(node));
      cursor.Adopt(node, cursor.Skip("else") ? ParseExpression(cursor)
                                             : cursor.Constant(Value::Undefined("else")));
    }
    return node;
  });
}

Node ParseTuple(TokenCursor& cursor, bool conditional) {
  const auto parse_item = [&] { return conditional ? ParseExpression(cursor) : ParseOr(cursor); };
  Node first = parse_item();
  if (!cursor.At(",")) return first;
  Node tuple = cursor.Make(Syntax::kTuple, std::move(first));
  while (cursor.Skip(",") && !cursor.At(")") && !cursor.At(Token::Type::kClose))
    cursor.Adopt(tuple, parse_item());
  return tuple;
}

}  // namespace singa::data::jinja
