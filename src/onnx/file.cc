#include "onnx/file.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>

#include "core/bfloat16.h"
#include "core/text.h"
#include "io/formats/float16.h"
#include "singa/core/version.h"
#include "singa/onnx.pb.h"

namespace singa::onnx {
namespace {

using singa_onnx::AttributeProto;
using singa_onnx::ModelProto;
using singa_onnx::NodeProto;
using singa_onnx::TensorProto;
using singa_onnx::ValueInfoProto;

constexpr size_t kMostBytes = std::numeric_limits<int32_t>::max();

bool IsWithin(const io::Path& path, const io::Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

Port PortOf(const ValueInfoProto& info) {
  const auto& tensor = info.type().tensor_type();
  Port port{info.name(), {}, tensor.elem_type(), tensor.has_shape()};
  for (const auto& size : tensor.shape().dim())
    port.shape.push_back(size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value()
                                                                       : Port::kFree);
  return port;
}

class Reader {
 public:
  /// `data`, if it is not empty, stands for any other file.
  Reader(const io::Path& path, std::vector<io::Path>& data_files, std::string_view data = {})
      : path_(std::filesystem::absolute(path)), data_files_(data_files), data_(data) {}

  Graph Read(const ModelProto& model) {
    Graph graph{.name = model.graph().name()};
    for (const auto& set : model.opset_import()) {
      if (IsStandard(set.domain())) graph.opset = set.version();
    }
    // Before version 3 of the format there was only the first set of operators.
    if (model.ir_version() < 3) graph.opset = std::max<int64_t>(graph.opset, 1);
    Require(graph.opset > 0, "it does not say which operator set it uses; it may be cut off");
    Require(model.graph().sparse_initializer().empty(), "singa cannot read its sparse weights");
    for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
    for (const TensorProto& tensor : model.graph().initializer())
      graph.constants[tensor.name()] = ConstantOf(tensor);
    for (const ValueInfoProto& input : model.graph().input()) {
      if (!graph.constants.contains(input.name())) graph.inputs.push_back(PortOf(input));
    }
    for (const ValueInfoProto& output : model.graph().output())
      graph.outputs.push_back(PortOf(output));
    for (const NodeProto& node : model.graph().node())
      graph.operations.push_back(OperationOf(node));
    return graph;
  }

 private:
  static bool IsStandard(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
  }

  Operation OperationOf(const NodeProto& node) {
    Operation operation{
        .type = JoinPath(IsStandard(node.domain()) ? "" : node.domain(), node.op_type()),
        .name = node.name(),
        .inputs = {node.input().begin(), node.input().end()},
        .outputs = {node.output().begin(), node.output().end()}};
    for (const AttributeProto& each : node.attribute())
      operation.attributes[each.name()] = AttributeOf(each);
    return operation;
  }

  /// Early writers left the type out, and some leave out a value of 0.
  Attribute AttributeOf(const AttributeProto& each) {
    if (each.has_i() || each.type() == AttributeProto::INT) return each.i();
    if (each.has_f() || each.type() == AttributeProto::FLOAT) return each.f();
    if (each.has_s() || each.type() == AttributeProto::STRING) return each.s();
    if (each.has_t()) return ConstantOf(each.t());
    if (!each.floats().empty()) return Floats(each.floats().begin(), each.floats().end());
    if (!each.strings().empty()) return Names(each.strings().begin(), each.strings().end());
    return Ints(each.ints().begin(), each.ints().end());
  }

  Constant ConstantOf(const TensorProto& tensor) {
    try {
      Constant constant{{tensor.dims().begin(), tensor.dims().end()}, tensor.data_type()};
      Decode(tensor, constant);
      return constant;
    } catch (const InputError& error) {
      Fail("tensor \"{}\": {}", tensor.name(), error.what());
    }
  }

  void Decode(const TensorProto& tensor, Constant& constant) {
    const size_t count = Product(constant.shape);
    const auto widen = [&](const auto& values) {
      constant.integers.assign(values.begin(), values.end());
    };
    switch (tensor.data_type()) {
      case TensorProto::FLOAT:
        constant.reals = Values<float>(tensor, tensor.float_data(), count);
        break;
      case TensorProto::DOUBLE:
        for (const double value : Values<double>(tensor, tensor.double_data(), count))
          constant.reals.push_back(static_cast<float>(value));
        break;
      case TensorProto::FLOAT16:
      case TensorProto::BFLOAT16:
        for (const uint16_t bits : Values<uint16_t>(tensor, tensor.int32_data(), count)) {
          constant.reals.push_back(tensor.data_type() == TensorProto::FLOAT16
                                       ? io::FromFloat16(bits)
                                       : FromBFloat16(bits));
        }
        break;
      case TensorProto::INT64:
        constant.integers = Values<int64_t>(tensor, tensor.int64_data(), count);
        break;
      case TensorProto::INT32:
        widen(Values<int32_t>(tensor, tensor.int32_data(), count));
        break;
      case TensorProto::INT16:
        widen(Values<int16_t>(tensor, tensor.int32_data(), count));
        break;
      case TensorProto::INT8:
        widen(Values<int8_t>(tensor, tensor.int32_data(), count));
        break;
      case TensorProto::UINT8:
      case TensorProto::BOOL:
        widen(Values<uint8_t>(tensor, tensor.int32_data(), count));
        break;
      default:
        Fail("singa cannot read its element type, number {}; export the net in float32",
             tensor.data_type());
    }
  }

  /// From wherever the tensor keeps them: in another file, as bytes, or in `listed`.
  template <typename T, typename Field>
  std::vector<T> Values(const TensorProto& tensor, const Field& listed, size_t count) {
    const bool external = tensor.data_location() == TensorProto::EXTERNAL;
    if (!external && !tensor.has_raw_data()) {
      Require(static_cast<size_t>(listed.size()) == count,
              "it has {} values, and its shape needs {}", listed.size(), count);
      return {listed.begin(), listed.end()};
    }
    const std::string outside = external ? ReadExternal(tensor, count * sizeof(T)) : "";
    const std::string& bytes = external ? outside : tensor.raw_data();
    Require(bytes.size() == count * sizeof(T), "it has {} bytes, and its shape needs {}",
            bytes.size(), count * sizeof(T));
    std::vector<T> values(count);
    if (count > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  std::string ReadExternal(const TensorProto& tensor, uint64_t size) {
    std::string location;
    uint64_t offset = 0;
    uint64_t length = size;
    for (const auto& entry : tensor.external_data()) {
      const std::string& text = entry.value();
      if (entry.key() == "location") location = text;
      if (entry.key() != "offset" && entry.key() != "length") continue;
      const char* const end = text.data() + text.size();
      const auto [stop, error] =
          std::from_chars(text.data(), end, entry.key() == "offset" ? offset : length);
      Require(error == std::errc() && stop == end, "its {} \"{}\" is no number", entry.key(), text);
    }
    Require(length == size, "it has {} bytes, and its shape needs {}", length, size);
    if (!data_.empty()) return std::string(data_.substr(offset, size));
    const io::InputFile file(Locate(location));
    Require(offset <= file.size() && size <= file.size() - offset,
            "{} is cut off: it has {} bytes, and the tensor has {} from byte {} on", location,
            file.size(), size, offset);
    std::string bytes(size, '\0');
    file.ReadAt(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  /// A graph must not get to put any file of this machine into a model.
  io::Path Locate(const std::string& location) {
    const auto require_within = [&](bool within) {
      Require(within, "its values are in \"{}\", which is outside the ONNX file's folder",
              location);
    };
    const io::Path relative = io::Path(location).lexically_normal();
    require_within(!relative.empty() && relative.is_relative() && *relative.begin() != "..");
    std::error_code error;
    io::Path real = std::filesystem::canonical(path_.parent_path() / relative, error);
    Require(!error && std::filesystem::is_regular_file(real, error),
            "its values are in \"{}\", which is missing; keep that file beside the ONNX file",
            location);
    // A download cache has links to both files, which are together in another folder.
    const io::Path beside_link = std::filesystem::canonical(path_.parent_path(), error);
    const io::Path beside_file = std::filesystem::canonical(path_, error).parent_path();
    require_within((!beside_link.empty() && IsWithin(real, beside_link)) ||
                   (!beside_file.empty() && IsWithin(real, beside_file)));
    if (std::ranges::count(data_files_, real) == 0) data_files_.push_back(real);
    return real;
  }

  io::Path path_;
  std::vector<io::Path>& data_files_;
  std::string_view data_;
};

/// With `data`, a large tensor goes there, and `location` is the name that that file will have.
void Write(const Constant& constant, TensorProto& tensor, std::string* data = nullptr,
           const std::string& location = {}) {
  constexpr size_t kPage = 4096;
  const bool real = IsRealType(constant.type);
  tensor.mutable_dims()->Add(constant.shape.begin(), constant.shape.end());
  tensor.set_data_type(real ? TensorProto::FLOAT : TensorProto::INT64);
  const std::span<const std::byte> bytes =
      real ? std::as_bytes(std::span(constant.reals)) : std::as_bytes(std::span(constant.integers));
  if (data == nullptr || bytes.size() < kPage) {
    data = tensor.mutable_raw_data();
  } else {
    data->resize((data->size() + kPage - 1) / kPage * kPage);
    tensor.set_data_location(TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair("location", location),
                                     {"offset", std::to_string(data->size())},
                                     {"length", std::to_string(bytes.size())}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  data->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Write(const Attribute& attribute, AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&attribute)) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<Floats>(&attribute)) {
    proto.set_type(AttributeProto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (const auto* texts = std::get_if<Names>(&attribute)) {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& each : *texts) proto.add_strings(each);
  } else {
    proto.set_type(AttributeProto::TENSOR);
    Write(std::get<Constant>(attribute), *proto.mutable_t());
  }
}

void Write(const Port& port, ValueInfoProto& info) {
  info.set_name(port.name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(port.type));
  for (const int64_t size : port.shape) {
    auto& written = *tensor.mutable_shape()->add_dim();
    if (size == Port::kFree && tensor.shape().dim_size() == 1) written.set_dim_param("batch");
    if (size >= 0) written.set_dim_value(size);
  }
}

void Write(const Operation& operation, NodeProto& node) {
  const size_t dot = operation.type.rfind('.');
  if (dot != std::string::npos) node.set_domain(operation.type.substr(0, dot));
  node.set_op_type(operation.type.substr(dot + 1));
  node.set_name(operation.name);
  for (const std::string& input : operation.inputs) node.add_input(input);
  for (const std::string& output : operation.outputs) node.add_output(output);
  for (const auto& [name, attribute] : operation.attributes) {
    AttributeProto& proto = *node.add_attribute();
    proto.set_name(name);
    Write(attribute, proto);
  }
}

}  // namespace

Graph ReadGraph(const io::Path& path, std::vector<io::Path>& data_files) {
  ModelProto model;
  {
    const std::string bytes = io::InputFile(path).ReadAll(kMostBytes);
    Require(!bytes.starts_with("version https://git-lfs"),
            "{}: this is a Git LFS pointer; fetch the file itself with `git lfs pull`",
            path.string());
    Require(!bytes.starts_with("PK\3\4"),
            "{}: this is a ZIP archive, as PyTorch's own files are; convert it with "
            "torch.onnx.export",
            path.string());
    Require(model.ParseFromString(bytes) && model.has_graph(),
            "{}: this is not an ONNX file, or it is damaged or cut off", path.string());
  }
  try {
    return Reader(path, data_files).Read(model);
  } catch (const InputError& error) {
    Fail("{}: {}", path.string(), error.what());
  }
}

Graph ParseGraph(const SerializedGraph& bytes) {
  ModelProto model;
  std::vector<io::Path> none;
  Require(model.ParseFromString(bytes.graph), "it cannot be parsed");
  return Reader(".", none, bytes.data).Read(model);
}

bool IsOnnxFile(const io::Path& path) {
  try {
    const io::InputFile file(path);
    ModelProto model;
    return file.size() <= kMostBytes && model.ParseFromFileDescriptor(file.descriptor()) &&
           model.has_ir_version() && model.has_graph();
  } catch (const InputError&) {
    return false;
  }
}

SerializedGraph SerializeGraph(Graph graph, const std::string& data_name) {
  constexpr int64_t kFormatVersion = 8;
  ModelProto model;
  model.set_ir_version(kFormatVersion);
  model.set_producer_name("singa");
  model.set_producer_version(std::string(Version()));
  model.add_opset_import()->set_version(graph.opset);
  if (std::ranges::count(graph.operations, kLabelEncoder, &Operation::type) > 0) {
    auto& set = *model.add_opset_import();
    set.set_domain("ai.onnx.ml");
    set.set_version(2);
  }
  for (const auto& [key, value] : graph.metadata) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  auto& proto = *model.mutable_graph();
  proto.set_name(graph.name);
  for (const Port& port : graph.inputs) Write(port, *proto.add_input());
  for (const Port& port : graph.outputs) Write(port, *proto.add_output());
  for (const Operation& operation : graph.operations) Write(operation, *proto.add_node());
  SerializedGraph bytes;
  for (auto& [name, constant] : graph.constants) {
    TensorProto& tensor = *proto.add_initializer();
    tensor.set_name(name);
    Write(std::exchange(constant, {}), tensor, data_name.empty() ? nullptr : &bytes.data,
          data_name);
  }
  bytes.graph = model.SerializeAsString();
  return bytes;
}

}  // namespace singa::onnx
