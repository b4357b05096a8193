#pragma once

// singa's own parsers, each as a function of arbitrary bytes.

#include <span>
#include <string>

#include "support/files.h"

namespace singa::test {

/// Both functions write files, and so need a ScratchFolder.
struct FuzzTarget {
  const char* name;
  /// Inputs that it accepts. To be called first, as it also makes the files that go with them.
  Strings (*seeds)();
  void (*parse)(const std::string& input);

  /// False if the input is refused with an InputError. Any other exception is a fault.
  bool Accepts(const std::string& input) const;
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace singa::test
