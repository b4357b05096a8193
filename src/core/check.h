#pragma once

// Throwing with a formatted message. A check that passes formats and allocates nothing.

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "singa/core/error.h"
#include "singa/core/shape.h"

template <>
struct fmt::formatter<singa::Shape> : fmt::formatter<fmt::string_view> {
  static auto format(const singa::Shape& shape, format_context& context) {
    return fmt::format_to(context.out(), "{}", shape.ToString());
  }
};

namespace singa {

/// Something that works on the CPU cannot be done on a device that queues or records its work. The
/// net adds the name of the layer that tried.
class SINGA_API QueueError : public Error {
 public:
  using Error::Error;
};

template <typename Exception = InputError, typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(fmt::format(format, std::forward<Args>(args)...));
}

template <typename Exception = InputError, typename... Args>
void Require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) Fail<Exception>(format, std::forward<Args>(args)...);
}

/// Blames one field of the job; see FieldError.
template <typename... Args>
[[noreturn]] void FailField(std::string_view field, fmt::format_string<Args...> format,
                            Args&&... args) {
  throw FieldError(std::string(field), fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void RequireField(bool condition, std::string_view field, fmt::format_string<Args...> format,
                  Args&&... args) {
  if (!condition) FailField(field, format, std::forward<Args>(args)...);
}

/// Joins two parts of a dotted path, either of which may be empty.
inline std::string JoinPath(std::string_view outer, std::string_view inner) {
  return fmt::format("{}{}{}", outer, outer.empty() || inner.empty() ? "" : ".", inner);
}

/// Runs `work` on the part of a job at `field`. An InputError from it leaves as a FieldError whose
/// path starts with `field` and whose message starts with `prefix`.
template <typename Work>
decltype(auto) WithinField(std::string_view field, std::string_view prefix, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const FieldError& error) {
    FailField(JoinPath(field, error.field()), "{}{}", prefix, error.what());
  } catch (const InputError& error) {
    FailField(field, "{}{}", prefix, error.what());
  }
}

}  // namespace singa
