#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace singa::report {

/// Markup. Text becomes a part of it only by being escaped, so no name in a user's file can be a
/// tag, a control character or anything but UTF-8.
class Html {
 public:
  Html() = default;

  /// Fills in a pattern of ours. Of the values, markup stays as it is, and strings are text.
  template <typename... Values>
  static Html Of(std::string_view pattern, const Values&... values) {
    return Html(fmt::format(fmt::runtime(pattern), Safe(values)...));
  }
  template <typename... Values>
  Html& Add(std::string_view pattern, const Values&... values) {
    markup_ += Of(pattern, values...).markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

 private:
  explicit Html(std::string markup) : markup_(std::move(markup)) {}

  static const std::string& Safe(const Html& html) { return html.markup_; }
  static std::string Safe(std::string_view text);
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static Number Safe(Number number) {
    return number;
  }

  std::string markup_;
};

/// "421 k", "3.21 G", or a small number as it is.
std::string Abbreviated(double amount);

}  // namespace singa::report
