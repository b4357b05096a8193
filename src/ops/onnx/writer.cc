#include "ops/onnx/writer.h"

#include <numeric>

namespace singa::onnx {

std::string Writer::Claim(const std::string& wanted) {
  std::string name = wanted;
  for (int count = 2; !taken_.insert(name).second; ++count)
    name = fmt::format("{}_{}", wanted, count);
  return name;
}

Names Writer::Inputs() {
  Names names(num_inputs());
  for (size_t i = 0; i < names.size(); ++i) names[i] = Input(i);
  return names;
}

std::string Writer::Add(const std::string& type, Names inputs, Attributes attributes) {
  return AddWithOutputs(1, type, std::move(inputs), std::move(attributes)).front();
}

Names Writer::AddWithOutputs(size_t count, const std::string& type, Names inputs,
                             Attributes attributes) {
  const std::string name = Claim(fmt::format("/{}/{}", layer_, type));
  Names outputs(count);
  for (size_t i = 0; i < count; ++i) outputs[i] = Claim(fmt::format("{}_output_{}", name, i));
  graph_.operations.push_back({type, name, std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

std::string Writer::Hold(Constant constant, std::string_view role) {
  std::string name = Claim(fmt::format("/{}/{}", layer_, role));
  graph_.constants[name] = std::move(constant);
  return name;
}

std::string Writer::List(const Ints& values) { return Hold(Constant::OfList(values)); }

std::string Writer::Positions(const Ints& shape, int64_t first) {
  Floats values(Product(shape));
  std::iota(values.begin(), values.end(), static_cast<float>(first));
  return Hold(Constant::Of(shape, values), "positions");
}

std::string Writer::Reshape(const std::string& x, const Shape& shape) {
  return Add("Reshape", {x, List(SizesOf(shape))});
}

std::string Writer::FlatInput(size_t index) {
  return InputShape(index).rank() == 2 ? Input(index) : Add("Flatten", {Input(index)});
}

std::string Writer::Transpose(const std::string& x, Ints order) {
  return Add("Transpose", {x}, {{"perm", std::move(order)}});
}

std::string Writer::Cast(const std::string& x, int64_t type) {
  return Add("Cast", {x}, {{"to", type}});
}

std::string Writer::Affine(const std::string& x, size_t rank, const std::string& weight,
                           const std::string& bias, bool transposed) {
  Names inputs = {x, weight};
  if (rank == 2) {
    if (!bias.empty()) inputs.push_back(bias);
    return Add("Gemm", inputs, {{"transB", int64_t{transposed ? 0 : 1}}});
  }
  if (!transposed) inputs[1] = Transpose(weight, {1, 0});
  const std::string product = Add("MatMul", inputs);
  return bias.empty() ? product : Add("Add", {product, bias});
}

}  // namespace singa::onnx
