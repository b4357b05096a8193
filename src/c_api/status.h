#pragma once

// The edge of the C API, where exceptions become statuses and strings become C's.

#include <string>
#include <string_view>

#include "core/check.h"
#include "singa/c_api.h"

namespace singa::c_api {

/// Call it while an exception is handled. It keeps the message for SingaLastError.
SingaStatus StatusOfException();

template <typename Work>
SingaStatus Guarded(const Work& work) {
  try {
    work();
    return SINGA_OK;
  } catch (...) {
    return StatusOfException();
  }
}

/// The same for work that returns what `*output` is to own.
template <typename Value, typename Make>
SingaStatus Returning(Value** output, const Make& make) {
  return Guarded([&] {
    Require(output != nullptr, "the pointer for the result is null");
    *output = nullptr;
    *output = make();
  });
}

/// Returns the pointer. Throws InputError with the argument's name if it is null.
template <typename Value>
Value* NotNull(Value* pointer, std::string_view name) {
  Require(pointer != nullptr, "the argument `{}` is null", name);
  return pointer;
}

/// Returns a copy for SingaTextFree.
char* NewText(std::string_view text);

/// As Returning, for work that returns a string. `output` may be null.
template <typename Make>
SingaStatus ReturningText(char** output, const Make& make) {
  if (output == nullptr) return Guarded(make);
  return Returning(output, [&] { return NewText(make()); });
}

}  // namespace singa::c_api
