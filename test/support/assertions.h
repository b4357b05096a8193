#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "singa/core/error.h"
#include "support/files.h"

namespace singa::test {

inline testing::AssertionResult Says(const std::string& text, const Strings& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << "<" << part << "> is not in <" << text << ">";
    }
  }
  return testing::AssertionSuccess() << "<" << text << ">";
}

inline testing::AssertionResult Throws(bool blames_input, const std::function<void()>& work,
                                       const Strings& parts) {
  try {
    work();
  } catch (const Error& error) {
    if ((dynamic_cast<const InputError*>(&error) != nullptr) != blames_input) {
      return testing::AssertionFailure() << "the wrong kind of error: " << error.what();
    }
    return Says(error.what(), parts);
  }
  return testing::AssertionFailure() << "there was no error";
}

/// Whether `work` throws an InputError whose message has all the parts.
inline testing::AssertionResult Refuses(const std::function<void()>& work, const Strings& parts) {
  return Throws(true, work, parts);
}

/// The same for an Error that is not an InputError.
inline testing::AssertionResult Fails(const std::function<void()>& work, const Strings& parts) {
  return Throws(false, work, parts);
}

/// Whether two run folders hold the same results, byte for byte.
inline testing::AssertionResult SameResults(const fs::path& a, const fs::path& b) {
  for (const char* name : {"model.safetensors", "best.safetensors", "metrics.jsonl"}) {
    if (ReadFile(a / name) != ReadFile(b / name)) {
      return testing::AssertionFailure() << a / name << " differs from " << b / name;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace singa::test
