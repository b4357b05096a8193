// Exporting: the inputs, the output and the metadata around the graphs of a model's layers.

#include <algorithm>

#include "config/job_origin.h"
#include "config/queries.h"
#include "config/reading.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/format.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"
#include "net/passes/passes.h"
#include "onnx/conversion.h"
#include "onnx/file.h"
#include "onnx/net_exporter.h"
#include "predict/ports.h"
#include "singa/tools/onnx.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa {
namespace onnx {
namespace {

/// Looks at the job and not the net, which could not be built without their classes.
void RefuseUnknownLayers(const io::TensorFile& file, const std::string& source) {
  Names names;
  const JobProto job = JobOf(file, source);
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    if (IsUserLayer(layer))
      names.push_back(fmt::format("\"{}\" ({})", layer.name(), layer.user_type()));
  });
  try {
    RequireUserLayers(file, source);
  } catch (const InputError&) {
    Fail("{}: it has layers of a user's, whose plug-in must be loaded to export it: {}", source,
         ListSome(names));
  }
}

/// x minus the mean, or over the deviation, as `type` says.
std::string Standardize(NetExporter& out, const Layer& input, const std::string& type,
                        const std::string& x, const std::string& file,
                        const google::protobuf::RepeatedField<float>& written) {
  const Shape sample = input.shape().Sample();
  Ints shape(sample.begin(), sample.end());
  Floats values(written.begin(), written.end());
  if (!file.empty()) {
    values = input.state().context->options.data->Statistic(file);
  } else {
    std::ranges::fill(shape, 1);
    shape.front() = std::ssize(values);
  }
  const float neutral = type == "Sub" ? 0 : 1;
  if (std::ranges::count(values, neutral) == std::ssize(values)) return x;
  return out.Add(type, {x, out.Hold(Constant::Of(shape, values), type == "Sub" ? "mean" : "std")});
}

std::string WriteInput(NetExporter& out, const InputLayer& input, const std::string& name) {
  Port port{name, {input.shape().begin(), input.shape().end()}, input.vocabulary_size() > 0};
  out.graph().inputs.push_back(port);
  const StoreProto& store = input.ToProto().store_conf();
  std::string x = port.integer ? out.Cast(name, kFloatType) : name;
  x = Standardize(out, input, "Sub", x, store.mean_file(), store.mean_value());
  return Standardize(out, input, "Div", x, store.std_file(), store.std_value());
}

/// A field is an input of its own name. One that varies is padded, and has its lengths in another.
std::string WriteField(NetExporter& out, const InputLayer& input, size_t output) {
  const InputField* const values = input.FieldAt(output);
  const FieldSpec& spec = (values != nullptr ? values : input.FieldAt(output - 1))->spec();
  const std::string name =
      out.Claim(values != nullptr ? spec.name : spec.name + std::string(data::kLengthSuffix));
  const Shape& shape = input.shape(output);
  out.graph().inputs.push_back(
      {name, {shape.begin(), shape.end()}, values == nullptr || spec.integer});
  return values != nullptr ? name : out.Cast(name, kFloatType);
}

/// The net predicts real targets as they were standardised for training.
std::string InTargetUnits(NetExporter& out, const std::string& y, const Shape& sample,
                          const LayerProto& input) {
  Floats means;
  Floats deviations;
  for (const ColumnProto& target : data::TargetScalesOf(input)) {
    means.push_back(static_cast<float>(target.mean()));
    deviations.push_back(static_cast<float>(target.std()));
  }
  Require(sample.elements() == std::ssize(means), "it puts out {} values for {} targets",
          sample.elements(), means.size());
  const Ints shape(sample.begin(), sample.end());
  const std::string scaled =
      out.Add("Mul", {y, out.Hold(Constant::Of(shape, deviations), "deviation")});
  return out.Add("Add", {scaled, out.Hold(Constant::Of(shape, means), "mean")});
}

/// The first input with something that `has` asks for: of the net that predicts, or else of the
/// job.
template <typename Has>
const LayerProto* FindInput(const NeuralNet& net, const JobProto& job, const Has& has) {
  for (const Layer* layer : net.layers()) {
    if (layer->role() == LayerRole::kData && has(layer->ToProto())) return &layer->ToProto();
  }
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (IsInput(layer) && has(layer)) return &layer;
  }
  return nullptr;
}

/// What a program needs to prepare samples, and to name the results.
void WriteMetadata(const NeuralNet& net, const JobProto& job, Graph& graph) {
  const auto names_classes = [](const LayerProto& layer) {
    return !layer.store_conf().class_name().empty();
  };
  if (const LayerProto* input = FindInput(net, job, names_classes)) {
    const auto& names = input->store_conf().class_name();
    SetClassNames({names.begin(), names.end()}, graph);
  }
  if (const LayerProto* input = FindInput(net, job, std::mem_fn(&LayerProto::has_table_conf)))
    graph.metadata["singa.table_conf"] = io::PrintPrototxt(input->table_conf());
  if (const LayerProto* input = FindInput(net, job, std::mem_fn(&LayerProto::has_text_conf)))
    graph.metadata["singa.text_conf"] = io::PrintPrototxt(input->text_conf());
  if (const LayerProto* input = FindInput(net, job, std::mem_fn(&LayerProto::has_image_conf)))
    graph.metadata["singa.image_conf"] = io::PrintPrototxt(input->image_conf());
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (layer.softmaxloss_conf().has_threshold())
      graph.metadata["singa.threshold"] = fmt::format("{}", layer.softmaxloss_conf().threshold());
  }
  const auto has_format = [](const LayerProto& layer) {
    return !layer.store_conf().pixel_range().empty() || layer.store_conf().has_channel_order();
  };
  if (const LayerProto* input = FindInput(net, job, has_format)) SetPixelFormat(*input, graph);
}

Graph GraphOf(const Job& job, const io::TensorFile& file) {
  Require(std::ranges::none_of(
              job.proto().neuralnet().layer(),
              [](const LayerProto& layer) { return layer.table_conf().has_forecast(); }),
          "a forecast scales each window outside its net, so it has no ONNX form");
  const std::shared_ptr<NeuralNet> net = ShapeOnlyNetOf(job, file);
  NetExporter out(file);
  std::map<const Layer*, std::string> input_names;
  for (const Layer* layer : net->layers()) {
    if (layer->role() == LayerRole::kData) input_names[layer] = out.Claim(layer->name());
  }
  const std::string output_name = out.Claim("output");
  const Layer& last = *net->layers().back();
  std::string y = out.Export(*net, last, [&](const Layer& layer, size_t output) {
    const auto& input = dynamic_cast<const InputLayer&>(layer);
    return output == 0 ? WriteInput(out, input, input_names.at(&layer))
                       : WriteField(out, input, output);
  });
  const LayerProto labeller = Ports(job.proto().neuralnet(), *net).outputs.front().labeller;
  if (!data::TargetScalesOf(labeller).empty())
    y = InTargetUnits(out, y, last.shape().Sample(), labeller);

  Graph& graph = out.graph();
  if (graph.operations.empty() || graph.operations.back().outputs.front() != y)
    out.Add("Identity", {y});
  graph.operations.back().outputs.front() = output_name;
  const Shape& shape = last.shape();
  Port output{output_name, {shape.begin(), shape.end()}};
  if (!out.fixes_batch()) {
    for (Port& input : graph.inputs) input.shape.front() = Port::kFree;
    output.shape.front() = shape[0] == net->batch_size() ? Port::kFree : Port::kOther;
  }
  graph.outputs = {output};
  graph.name = job.proto().name();
  graph.producer = kProducer;
  WriteMetadata(*net, job.proto(), graph);
  return std::move(graph);
}

std::string Summarize(const Port& port) {
  return fmt::format("{}: {} {}", port.name, port.integer ? "int64" : "float",
                     Describe(port.shape, port.shape.front() < 0));
}

}  // namespace
}  // namespace onnx

ExportSummary ExportOnnx(const std::filesystem::path& model, const std::filesystem::path& onnx) {
  Require(Lowered(onnx.extension()) != ".gguf",
          "{}: the result is ONNX, and this is the name of a GGUF file", onnx.string());
  const io::Path path = ModelPathIn(model);
  const std::string source = path.string();
  onnx::RequireFreshResult(onnx, {&path, 1}, "ONNX model", onnx::IsOnnxFile);
  const io::TensorFile file = ReadMergedModel(path);
  onnx::RefuseUnknownLayers(file, source);
  const Job job({.text = ReadModelInfo(file, source).job, .source = source, .in_model = true});

  ExportSummary summary;
  std::string bytes;
  try {
    const onnx::Graph graph = onnx::GraphOf(job, file);
    for (const onnx::Port& input : graph.inputs) summary.inputs.push_back(onnx::Summarize(input));
    summary.output = onnx::Summarize(graph.outputs.front());
    summary.nodes = std::ssize(graph.operations);
    bytes = onnx::SerializeGraph(graph);
  } catch (const InputError& error) {
    Fail("{}: {}", source, error.what());
  }
  onnx::WriteResult(onnx, bytes);
  return summary;
}

}  // namespace singa
