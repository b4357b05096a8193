#pragma once

// The tree of a parsed template.

#include <cstdint>
#include <string>
#include <vector>

#include "data/text/jinja/builtins.h"
#include "data/text/jinja/operators.h"
#include "data/text/jinja/value.h"

namespace singa::data::jinja {

/// The comments list the children. A target is a kVariable or a kTuple of targets.
enum class Syntax : uint8_t {
  kConstant,
  kString,  ///< Also the text between tags.
  kVariable,
  kList,         ///< The items.
  kTuple,        ///< The items.
  kDict,         ///< Keys and values in turn.
  kAttribute,    ///< The object.
  kItem,         ///< The object and the key.
  kSlice,        ///< The object, start, stop and step.
  kBinary,       ///< The two operands.
  kComparison,   ///< The first operand, then a kBinary with only its right operand for each other.
  kNot,          ///< The operand.
  kAnd,          ///< The two operands.
  kOr,           ///< The two operands.
  kConditional,  ///< The condition, the value if it holds, and the value otherwise.
  kCall,         ///< What is called, then the arguments.
  kFilter,       ///< The operand, then the arguments.
  kTest,         ///< The operand, then the arguments.
  kNamed,        ///< The value of a named argument, or any default of a macro's parameter.
  kCapture,      ///< A kBody, whose output is the value.

  kBody,   ///< Statements. An expression among them is written out.
  kScope,  ///< A kBody with variables of its own.
  kIf,     ///< Conditions and bodies in turn.
  kFor,    ///< The target, the items, the condition on each, the body, and that for no items.
  kSet,    ///< The target or a kAttribute of a namespace, and the value.
  kMacro,  ///< The body, then a kNamed for each parameter.
  kBreak,
  kContinue,
};

struct Node {
  Syntax syntax;
  int line = 0;
  std::vector<Node> children = {};
  std::string text = {};  ///< A string, or a name.
  int symbol = 0;         ///< The number of a variable's, macro's or parameter's name.
  Value constant = {};    ///< Of a kind that points to nothing.
  Operator op = {};
  const Builtin* builtin = nullptr;  ///< Null if the filter or test is not supported.
  int height = 1;
};

/// The symbol of the variable `loop`.
inline constexpr int kLoopSymbol = 0;

struct Program {
  Node body;
  std::vector<std::string> symbols;  ///< The names, by their numbers.
};

}  // namespace singa::data::jinja
