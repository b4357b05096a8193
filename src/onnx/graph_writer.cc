#include "onnx/graph_writer.h"

#include "net/node.h"

namespace singa::onnx {

GraphWriter::GraphWriter(const io::TensorFile& weights) : weights_(weights) {
  graph_.opset = kOpset;
}

std::string GraphWriter::Claim(const std::string& wanted) {
  std::string name = wanted;
  for (int count = 2; !taken_.insert(name).second; ++count)
    name = fmt::format("{}_{}", wanted, count);
  return name;
}

const std::string& GraphWriter::Input(size_t index) const {
  return outputs_.at(layer_->srclayers()[index]).at(layer_->node().edges[index].output);
}

const Shape& GraphWriter::InputShape(size_t index) const {
  return layer_->node().input(index).shape;
}

Names GraphWriter::Inputs() const {
  Names names(layer_->srclayers().size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = Input(i);
  return names;
}

std::string GraphWriter::Add(const std::string& type, Names inputs, Attributes attributes) {
  return AddWithOutputs(1, type, std::move(inputs), std::move(attributes)).front();
}

Names GraphWriter::AddWithOutputs(size_t count, const std::string& type, Names inputs,
                                  Attributes attributes) {
  const std::string name = Claim(fmt::format("/{}/{}", layer_->name(), type));
  Names outputs(count);
  for (size_t i = 0; i < count; ++i) outputs[i] = Claim(fmt::format("{}_output_{}", name, i));
  graph_.operations.push_back({type, name, std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

std::string GraphWriter::Hold(Constant constant, std::string_view role) {
  std::string name = Claim(fmt::format("/{}/{}", layer_->name(), role));
  graph_.constants[name] = std::move(constant);
  return name;
}

std::string GraphWriter::List(const Ints& values) {
  return Hold(Constant::OfIntegers({std::ssize(values)}, values));
}

const Param* GraphWriter::Find(std::string_view role) const {
  for (const singa::Param* param : layer_->GetParams()) {
    if (param->spec().role == role) return param;
  }
  return nullptr;
}

bool GraphWriter::HasParam(std::string_view role) const { return Find(role) != nullptr; }

Constant GraphWriter::ValuesOf(std::string_view role) const {
  const singa::Param& param = *Find(role);
  const auto stored = weights_.tensors.find(param.name());
  Require(stored != weights_.tensors.end(), "it has no values for {}", param.name());
  Floats values = stored->second.ToFloats();
  Require(std::ssize(values) == param.shape().elements(), "its {} is {}, but the net needs {}",
          param.name(), Describe(stored->second.shape), param.shape());
  return Constant::Of({param.shape().begin(), param.shape().end()}, std::move(values));
}

std::string GraphWriter::Param(std::string_view role) {
  const singa::Param& param = *Find(role);
  std::string& name = params_[param.name()];
  if (name.empty()) {
    name = Claim(param.name());
    graph_.constants[name] = ValuesOf(role);
  }
  const Ints shape(param.shape().begin(), param.shape().end());
  return graph_.constants.at(name).shape == shape ? name : Add("Reshape", {name, List(shape)});
}

std::string GraphWriter::Reshape(const std::string& x, const Shape& shape) {
  Ints sizes(shape.begin(), shape.end());
  sizes.front() = 0;  // As it is.
  return Add("Reshape", {x, List(sizes)});
}

std::string GraphWriter::InputAs(const Shape& shape) {
  return InputShape() == shape ? Input() : Reshape(Input(), shape);
}

std::string GraphWriter::FlatInput() {
  return InputShape().rank() == 2 ? Input() : Add("Flatten", {Input()});
}

std::string GraphWriter::Transpose(const std::string& x, Ints order) {
  return Add("Transpose", {x}, {{"perm", std::move(order)}});
}

std::string GraphWriter::Cast(const std::string& x, int64_t type) {
  return Add("Cast", {x}, {{"to", type}});
}

std::string GraphWriter::Affine(const std::string& x, size_t rank, std::string_view weight,
                                std::string_view bias, bool transposed) {
  Names inputs = {x, Param(weight)};
  if (rank == 2) {
    if (HasParam(bias)) inputs.push_back(Param(bias));
    return Add("Gemm", inputs, {{"transB", int64_t{transposed ? 0 : 1}}});
  }
  if (!transposed) inputs[1] = Transpose(inputs[1], {1, 0});
  const std::string product = Add("MatMul", inputs);
  return HasParam(bias) ? Add("Add", {product, Param(bias)}) : product;
}

}  // namespace singa::onnx
