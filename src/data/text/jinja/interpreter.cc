#include "data/text/jinja/interpreter.h"

#include <utility>

#include "core/check.h"
#include "data/text/jinja/printing.h"

namespace singa::data::jinja {
namespace {

class Interpreter {
 public:
  Interpreter(const Program& program, const Input& input)
      : program_(program),
        input_(input),
        budget_(input.bytes),
        globals_(program.symbols.size(), &budget_),
        locals_(&budget_) {}

  int line() const { return line_; }

  std::string Run() {
    Execute(program_.body);
    return std::move(out_);
  }

 private:
  enum class Flow : uint8_t { kNext, kBreak, kContinue };

  /// Variables that are set while it lives end with it. A macro's scope also hides its caller's.
  class Scope {
   public:
    explicit Scope(Interpreter& owner, bool hides_outer = false)
        : owner_(owner),
          start_(std::exchange(owner.scope_start_, owner.locals_.size())),
          visible_(owner.first_visible_) {
      if (hides_outer) owner.first_visible_ = owner.locals_.size();
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      while (owner_.locals_.size() > owner_.scope_start_) owner_.locals_.pop_back();
      owner_.scope_start_ = start_;
      owner_.first_visible_ = visible_;
    }

   private:
    Interpreter& owner_;
    size_t start_, visible_;
  };

  static constexpr size_t kTopLevel = SIZE_MAX;

  Value* FindLocal(int symbol, size_t first) {
    budget_.Scan(locals_.size() - first);
    for (size_t at = locals_.size(); at > first; --at) {
      if (locals_[at - 1].first == symbol) return &locals_[at - 1].second;
    }
    return nullptr;
  }

  Value Get(int symbol) {
    if (const Value* local = FindLocal(symbol, first_visible_)) return *local;
    std::optional<Value>& global = globals_[symbol];
    if (global) return *global;
    const std::string& name = program_.symbols[symbol];
    if (const Value* given = FindEntry(budget_, input_.variables, name))
      return global.emplace(*given);
    return global.emplace(FindFunction(name) != nullptr ? Value::Function(name)
                                                        : Value::Undefined(name));
  }

  void Set(int symbol, const Value& value) {
    if (scope_start_ == kTopLevel) {
      globals_[symbol] = value;
    } else if (Value* local = FindLocal(symbol, scope_start_)) {
      *local = value;
    } else {
      locals_.emplace_back(symbol, value);
    }
  }

  void Assign(const Node& target, const Value& value) {
    if (target.syntax == Syntax::kVariable) return Set(target.symbol, value);
    if (target.syntax == Syntax::kAttribute) {
      const Value object = Evaluate(target.children[0]);
      if (!object.is(Kind::kNamespace))
        Fail("only a namespace's attributes can be set, and this is {}", Describe(object));
      return SetEntry(budget_, object.state(), Value::String(target.text), value);
    }
    const Values items = Iterate(budget_, value);
    Require(items.size() == target.children.size(), "{} values cannot be unpacked into {} names",
            items.size(), target.children.size());
    budget_.Step(items.size());
    for (size_t at = 0; at < items.size(); ++at) Assign(target.children[at], items[at]);
  }

  Flow Execute(const Node& node) {
    const Budget::Level level(budget_);
    line_ = node.line;
    const std::vector<Node>& parts = node.children;
    switch (node.syntax) {
      case Syntax::kBody:
        for (const Node& statement : parts) {
          if (const Flow flow = Execute(statement); flow != Flow::kNext) return flow;
        }
        break;
      case Syntax::kScope: {
        const Scope scope(*this);
        return Execute(parts[0]);
      }
      case Syntax::kIf:
        for (size_t at = 0; at < parts.size(); at += 2) {
          if (IsTrue(Evaluate(parts[at]))) return Execute(parts[at + 1]);
        }
        break;
      case Syntax::kFor:
        return ExecuteFor(node);
      case Syntax::kSet:
        Assign(parts[0], Evaluate(parts[1]));
        break;
      case Syntax::kMacro:
        Set(node.symbol, Value::Macro(node));
        break;
      case Syntax::kBreak:
        return Flow::kBreak;
      case Syntax::kContinue:
        return Flow::kContinue;
      default: {
        const std::string_view text = ToText(budget_, Evaluate(node));
        budget_.RequireOutput(out_.size() + text.size());
        out_ += text;
      }
    }
    return Flow::kNext;
  }

  /// Returns the items of a loop that meet its condition.
  Values ItemsOfLoop(const Node& node) {
    const Values items = Iterate(budget_, Evaluate(node.children[1]));
    const Node& condition = node.children[2];
    if (condition.syntax == Syntax::kConstant && IsTrue(condition.constant)) return items;
    ValueBuffer kept(&budget_);
    for (const Value& item : items) {
      const Scope scope(*this);
      Assign(node.children[0], item);
      if (IsTrue(Evaluate(condition))) kept.push_back(item);
    }
    return NewSequence(budget_, Kind::kList, kept).items();
  }

  Flow ExecuteFor(const Node& node) {
    const Values items = ItemsOfLoop(node);
    const Value loop = Value::WithState(
        budget_, Kind::kLoop, std::array{Value::Integer(0), Value::Of(Kind::kList, items)});
    bool completed_one = false;  // Jinja runs the `else` unless a pass reached the body's end.
    for (int64_t index = 0; index < std::ssize(items); ++index) {
      const Scope scope(*this);
      loop.state()[0] = Value::Integer(index);
      Set(kLoopSymbol, loop);
      Assign(node.children[0], items[index]);
      const Flow flow = Execute(node.children[3]);
      if (flow == Flow::kBreak) break;
      completed_one |= flow == Flow::kNext;
    }
    if (completed_one) return Flow::kNext;
    const Scope scope(*this);
    return Execute(node.children[4]);
  }

  Value Evaluate(const Node& node) {
    const Budget::Level level(budget_);
    const std::vector<Node>& parts = node.children;
    switch (node.syntax) {
      case Syntax::kConstant:
        return node.constant;
      case Syntax::kString:
        return Value::String(node.text);
      case Syntax::kVariable:
        return Get(node.symbol);
      case Syntax::kList:
      case Syntax::kTuple:
      case Syntax::kDict:
        return EvaluateCollection(node);
      case Syntax::kCapture: {
        const Scope scope(*this);
        return Capture(parts[0]);
      }
      default:
        return EvaluateOn(Evaluate(HasReceiver(node) ? parts[0].children[0] : parts[0]), node);
    }
  }

  /// Whether it is a call such as `text.strip()`.
  static bool HasReceiver(const Node& node) {
    return node.syntax == Syntax::kCall && node.children[0].syntax == Syntax::kAttribute;
  }

  /// Evaluates an expression whose first operand is known.
  Value EvaluateOn(const Value& first, const Node& node) {
    const auto operand = [&](size_t index) {
      const Value value = Evaluate(node.children[index]);
      line_ = node.line;
      return value;
    };
    line_ = node.line;
    switch (node.syntax) {
      case Syntax::kAttribute:
        return GetAttribute(budget_, first, node.text);
      case Syntax::kItem:
        return GetItem(budget_, first, operand(1));
      case Syntax::kSlice: {
        const std::array bounds = {operand(1), operand(2), operand(3)};
        return GetSlice(budget_, first, bounds[0], bounds[1], bounds[2]);
      }
      case Syntax::kBinary:
        return Apply(budget_, node.op, first, operand(1));
      case Syntax::kComparison:
        return Value::Bool(Compare(first, node));
      case Syntax::kNot:
        return Value::Bool(!IsTrue(first));
      case Syntax::kAnd:
        return IsTrue(first) ? operand(1) : first;
      case Syntax::kOr:
        return IsTrue(first) ? first : operand(1);
      case Syntax::kConditional:
        return operand(IsTrue(first) ? 1 : 2);
      default:
        return EvaluateCall(first, node);
    }
  }

  bool Compare(Value left, const Node& chain) {
    for (const Node& link : std::span(chain.children).subspan(1)) {
      const Value right = Evaluate(link.children[0]);
      if (!IsTrue(Apply(budget_, link.op, left, right))) return false;
      left = right;
    }
    return true;
  }

  Value EvaluateCollection(const Node& node) {
    ValueBuffer items(&budget_);
    items.reserve(node.children.size());
    if (node.syntax != Syntax::kDict) {
      for (const Node& item : node.children) items.push_back(Evaluate(item));
      return NewSequence(budget_, node.syntax == Syntax::kList ? Kind::kList : Kind::kTuple, items);
    }
    for (size_t at = 0; at < node.children.size(); at += 2) {
      const Value key = Evaluate(node.children[at]);
      SetEntry(budget_, items, key, Evaluate(node.children[at + 1]));
    }
    return NewSequence(budget_, Kind::kDict, items);
  }

  /// For a filter, a test or a call. `first` is the operand, the receiver or what is called.
  Value EvaluateCall(const Value& first, const Node& node) {
    ValueBuffer positional(&budget_);
    ValueBuffer named(&budget_);
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.syntax == Syntax::kNamed) {
        SetEntry(budget_, named, Value::String(argument.text), Evaluate(argument.children[0]));
      } else {
        positional.push_back(Evaluate(argument));
      }
    }
    line_ = node.line;
    const Arguments arguments{positional, named};
    if (first.is(Kind::kMacro) && node.syntax == Syntax::kCall && !HasReceiver(node))
      return CallMacro(first.macro(), arguments);
    return Invoke(BuiltinOf(first, node), {budget_, input_.today, first, arguments});
  }

  static const Builtin& BuiltinOf(const Value& first, const Node& node) {
    if (node.builtin != nullptr) return *node.builtin;
    if (node.syntax == Syntax::kFilter) return FilterNamed(node.text);
    if (node.syntax == Syntax::kTest) return TestNamed(node.text);
    if (!HasReceiver(node)) {
      if (!first.is(Kind::kFunction)) Fail("calling {} is not supported", Describe(first));
      return *FindFunction(first.text());
    }
    const std::string& name = node.children[0].text;
    const Builtin* method = FindMethod(first.kind(), name);
    if (method == nullptr) Fail("the method \"{}\" of {} is not supported", name, Describe(first));
    return *method;
  }

  Value CallMacro(const Node& macro, const Arguments& arguments) {
    const std::span<const Node> parameters = std::span(macro.children).subspan(1);
    const Scope scope(*this, true);
    size_t used = 0;
    for (size_t at = 0; at < parameters.size(); ++at) {
      const Node& parameter = parameters[at];
      const Value* given = at < arguments.positional.size()
                               ? &arguments.positional[at]
                               : FindEntry(budget_, arguments.named, parameter.text);
      if (given != nullptr) {
        ++used;
        Set(parameter.symbol, *given);
      } else {
        Set(parameter.symbol, parameter.children.empty() ? Value::Undefined(parameter.text)
                                                         : Evaluate(parameter.children[0]));
      }
    }
    Require(used == arguments.positional.size() + arguments.named.size() / 2,
            "the macro \"{}\" is given an argument that it does not take", macro.text);
    return Capture(macro.children[0]);
  }

  Value Capture(const Node& body) {
    const size_t start = out_.size();
    Execute(body);
    const Value text = NewString(budget_, {std::string_view(out_).substr(start)});
    out_.resize(start);
    return text;
  }

  const Program& program_;
  const Input& input_;
  Budget budget_;
  std::pmr::vector<std::optional<Value>> globals_;  // By symbol. Each is looked up when first used.
  std::pmr::vector<std::pair<int, Value>> locals_;  // Of all open scopes, the innermost last.
  size_t scope_start_ = kTopLevel;
  size_t first_visible_ = 0;
  int line_ = 1;
  std::string out_;
};

}  // namespace

std::string Render(const Program& program, std::string_view source, const Input& input) {
  Interpreter interpreter(program, input);
  try {
    return interpreter.Run();
  } catch (const InputError& error) {
    Fail("{}:{}: {}", source, interpreter.line(), error.what());
  }
}

}  // namespace singa::data::jinja
