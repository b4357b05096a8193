#pragma once

// The examples of ops/catalog.cc as parts of a job.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/bfloat16.h"
#include "core/random.h"
#include "ops/catalog.h"

namespace singa::test {

inline bool IsSource(const ops::ExampleOperand& operand) {
  return operand.kind < ops::ExampleOperand::Kind::kWeight;
}

/// bfloat16 holds them exactly, so that both precisions take the same side of a kink.
inline std::vector<float> ExampleValues(const ops::ExampleOperand& operand, size_t index) {
  using Kind = ops::ExampleOperand::Kind;
  std::vector<float> values(operand.shape.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    const auto unit = static_cast<float>(RandomUniform(RandomKey(index, "example"), i));
    const bool positive = operand.kind == Kind::kPositive || operand.kind == Kind::kStatistic;
    values[i] = operand.kind == Kind::kIds
                    ? std::floor(3 * unit)
                    : FromBFloat16(ToBFloat16(positive ? 0.5F + unit : 2 * unit - 1));
  }
  return values;
}

/// Returns the op_conf of an entry's example. Its weights are named "w" and their operand's number.
inline std::string ExampleConf(const ops::CatalogEntry& entry) {
  std::string conf = fmt::format("op_conf {{ name: '{}'", entry.name);
  for (const auto& [name, values] : entry.example_attributes)
    conf += fmt::format(" attribute {{ name: '{}' value: [{}] }}", name, fmt::join(values, ", "));
  for (size_t i = 0; i < entry.example.size(); ++i) {
    const ops::ExampleOperand& operand = entry.example[i];
    if (IsSource(operand)) continue;
    conf += fmt::format(" weight {{ name: 'w{}' shape: {} statistic: {} }}", i,
                        operand.shape.ToString(),
                        operand.kind == ops::ExampleOperand::Kind::kStatistic);
  }
  return conf + " }";
}

}  // namespace singa::test
