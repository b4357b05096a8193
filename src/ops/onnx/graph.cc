#include "ops/onnx/graph.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

namespace singa::onnx {

bool IsRealType(int64_t type) {
  constexpr int64_t kFloat16 = 10;
  constexpr int64_t kBFloat16 = 16;
  return type == kFloatType || type == kFloat16 || type == kDoubleType || type == kBFloat16;
}

int64_t Product(std::span<const int64_t> sizes) {
  constexpr int64_t kMost = int64_t{1} << 48;
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || size > kMost || __builtin_mul_overflow(product, size, &product) ||
        product > kMost) {
      Fail("the shape {} is impossible", Describe(sizes));
    }
  }
  return product;
}

std::string Describe(std::span<const int64_t> sizes) {
  std::string text = "[";
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (i > 0) text += ", ";
    text += sizes[i] != Port::kFree ? std::to_string(sizes[i]) : (i == 0 ? "batch" : "?");
  }
  return text + "]";
}

size_t AxisOf(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  Require(axis >= -count && axis < count, "a tensor with {} axes has no axis {}", rank, axis);
  return axis < 0 ? axis + count : axis;
}

Constant Constant::Of(Ints shape, Floats values) {
  return {.shape = std::move(shape), .reals = std::move(values)};
}

Constant Constant::OfIntegers(Ints shape, Ints values) {
  return {.shape = std::move(shape), .type = kInt64Type, .integers = std::move(values)};
}

Floats Constant::ToFloats() const {
  return integers.empty() ? reals : Floats(integers.begin(), integers.end());
}

void Graph::AddNodeBefore(const std::string& tensor, const std::string& type,
                          Attributes attributes) {
  const std::string old = fmt::format("{}/{}", tensor, operations.size());
  for (Operation& node : operations) {
    for (Names* names : {&node.inputs, &node.outputs}) std::ranges::replace(*names, tensor, old);
  }
  operations.push_back({type, "", {old}, {tensor}, std::move(attributes)});
}

std::map<std::string, int> Graph::CountReaders(
    const std::function<bool(const Operation&)>& counts) const {
  std::map<std::string, int> readers;
  for (const Port& port : outputs) ++readers[port.name];
  for (const Operation& node : operations) {
    for (const std::string& input : node.inputs) readers[input] += !counts || counts(node) ? 1 : 0;
  }
  return readers;
}

void Graph::Prune() {
  std::set<std::string> needed;
  for (const Port& port : outputs) needed.insert(port.name);
  const auto is_needed = [&](const std::string& tensor) {
    return !tensor.empty() && needed.contains(tensor);
  };
  for (const Operation& node : std::views::reverse(operations)) {
    if (std::ranges::any_of(node.outputs, is_needed))
      needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(operations, [&](const Operation& node) {
    return std::ranges::none_of(node.outputs, is_needed);
  });
  std::erase_if(constants, [&](const auto& entry) { return !is_needed(entry.first); });
  std::erase_if(inputs, [&](const Port& port) { return !is_needed(port.name); });
}

}  // namespace singa::onnx
