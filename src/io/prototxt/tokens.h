#pragma once

// What the readers of Protobuf's text format share.

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <optional>
#include <string>

namespace singa::io {

using Tokenizer = google::protobuf::io::Tokenizer;

inline constexpr int kMaxNesting = 64;

struct Problem {
  int line, column;  ///< From 0.
  std::string message;
};

class FirstProblem final : public google::protobuf::io::ErrorCollector {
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

/// The tokens of a text, up to its first lexical error.
class Tokens {
 public:
  explicit Tokens(const std::string& text) : stream_(text.data(), static_cast<int>(text.size())) {
    tokenizer_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokenizer_.set_allow_f_after_float(true);
  }

  /// False once there is no current token.
  bool Next() { return tokenizer_.Next() && !failed(); }
  bool ended() { return failed() || current().type == Tokenizer::TYPE_END; }
  bool failed() const { return errors_.problem.has_value(); }
  const std::optional<Problem>& failure() const { return errors_.problem; }
  const Tokenizer::Token& current() { return tokenizer_.current(); }
  /// 0 unless the current token is a symbol.
  char symbol() { return current().type == Tokenizer::TYPE_SYMBOL ? current().text[0] : '\0'; }
  /// Goes past the current token if it is that symbol.
  bool Skip(char wanted) {
    if (symbol() != wanted) return false;
    Next();
    return true;
  }

 private:
  google::protobuf::io::ArrayInputStream stream_;
  FirstProblem errors_;
  Tokenizer tokenizer_{&stream_, &errors_};
};

}  // namespace singa::io
