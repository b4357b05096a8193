#pragma once

// Copies of the tiny published models, for a test to change and export.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/assertions.h"
#include "support/files.h"

namespace singa::test {

class LanguageModels : public testing::Test {
 protected:
  using Json = nlohmann::json;

  LanguageModels() {
    fs::copy(SINGA_SOURCE_DIR "/test/fixtures/language_models", ".", fs::copy_options::recursive);
  }

  static Json JsonIn(const fs::path& file) { return Json::parse(ReadFile(file)); }

  /// A null in `changes` removes its key.
  static void Patch(const fs::path& file, const std::string& changes) {
    Json json = JsonIn(file);
    json.merge_patch(Json::parse(changes));
    WriteFile(file, json.dump());
  }

 private:
  ScratchFolder scratch_;
};

}  // namespace singa::test
