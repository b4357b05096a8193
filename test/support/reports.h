#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/files.h"

namespace singa::test {

/// The metrics of two runs must be the same, but for the rounding of the loss.
inline void ExpectSameReports(const std::string& folder, const std::string& other) {
  const Strings lines = Split(ReadFile(folder + "/metrics.jsonl"));
  const Strings expected_lines = Split(ReadFile(other + "/metrics.jsonl"));
  ASSERT_EQ(lines.size(), expected_lines.size());
  for (size_t i = 0; i < lines.size(); ++i) {
    auto line = nlohmann::json::parse(lines[i]);
    const auto expected = nlohmann::json::parse(expected_lines[i]);
    EXPECT_NEAR(line.at("loss"), expected.at("loss"), 1e-5);
    line["loss"] = expected["loss"];
    EXPECT_EQ(line, expected);
  }
}

}  // namespace singa::test
