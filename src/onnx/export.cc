// Exporting: the inputs, the output and the metadata around the graphs of a model's layers.

#include <algorithm>
#include <ranges>

#include "config/job_origin.h"
#include "config/queries.h"
#include "config/reading.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/format.h"
#include "data/table/row_layout.h"
#include "io/durable.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"
#include "net/passes/passes.h"
#include "onnx/conversion.h"
#include "onnx/read_back.h"
#include "predict/ports.h"
#include "singa/tools/onnx.h"
#include "weights/inherit_split.h"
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

/// Adds that output of an input layer to the graph. A field is an input of its own name. One that
/// varies is padded, and has its lengths in another.
std::string WriteInput(NetExporter& out, const InputLayer& input, size_t output,
                       Exported& exported) {
  const InputField* const values = input.FieldAt(output);
  const InputField* const field =
      values != nullptr || output == 0 ? values : input.FieldAt(output - 1);
  const std::string port = field != nullptr ? field->name() : input.name();
  const LayerProto& proto = input.ToProto();
  if (field != nullptr ? field->spec().name == data::kColumnsField && proto.table_conf().embedded()
                       : data::IsTable(proto) && (!proto.table_conf().feature().empty() ||
                                                  proto.table_conf().has_forecast())) {
    const TableNames names = WriteColumns(out, proto.table_conf(), input.shape()[0]);
    exported.tables[port] = {proto.table_conf(), names};
    return out.graph().metadata[kEncodedRowsKey] = names.rows;
  }
  const bool lengths = field != values;
  const std::string name = (lengths ? exported.lengths : exported.inputs)[port] = out.Claim(
      field == nullptr ? input.name()
                       : field->spec().name + std::string(lengths ? data::kLengthSuffix : ""));
  const bool integer =
      field != nullptr ? lengths || field->spec().integer : input.vocabulary_size() > 0;
  out.graph().inputs.push_back(
      {name, SizesOf(input.shape(output)), integer ? kInt64Type : kFloatType});
  std::string x = integer ? out.Cast(name, kFloatType) : name;
  if (field != nullptr) return x;
  const StoreProto& store = proto.store_conf();
  x = Standardize(out, input, "Sub", x, store.mean_file(), store.mean_value());
  return Standardize(out, input, "Div", x, store.std_file(), store.std_value());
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
    graph.metadata[kTableKey] = io::PrintPrototxt(input->table_conf());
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

/// `rows` is 0 for the job's batch size.
Exported WriteNet(const Job& job, const io::TensorFile& file, int64_t rows, bool with_weights) {
  const std::shared_ptr<NeuralNet> net = ShapeOnlyNetOf(job, file, rows);
  NetExporter out(file, with_weights);
  Exported exported;
  const std::string output_name = out.Claim("output");
  const Layer& last = *net->layers().back();
  std::string y = out.Export(*net, last, [&](const Layer& layer, size_t output) {
    return WriteInput(out, dynamic_cast<const InputLayer&>(layer), output, exported);
  });
  const LayerProto labeller = Ports(job.proto().neuralnet(), *net).outputs.front().labeller;
  if (!data::TargetScalesOf(labeller).empty())
    y = InTargetUnits(out, y, last.shape().Sample(), labeller);
  for (const auto& [conf, names] : exported.tables | std::views::values) {
    if (conf.has_forecast()) y = out.Add("Add", {out.Add("Mul", {y, names.scale}), names.level});
  }

  Graph& graph = out.graph();
  if (graph.operations.empty() || graph.operations.back().outputs.front() != y)
    out.Add("Identity", {y});
  graph.operations.back().outputs.front() = output_name;
  graph.outputs = {{output_name, SizesOf(last.shape())}};
  graph.name = job.proto().name();
  WriteMetadata(*net, job.proto(), graph);
  exported.graph = std::move(graph);
  return exported;
}

/// Two nets that differ by one sample show which sizes follow the batch. One of 1 would lack the
/// ops that then do nothing.
Exported WriteModel(const io::Path& path) {
  constexpr int64_t kRows = 11;
  const io::TensorFile file = ReadMergedModel(path);
  RefuseUnknownLayers(file, path.string());
  const Job job(
      {.text = ReadModelInfo(file, path.string()).job, .source = path.string(), .in_model = true});
  try {
    if (const auto twin = IfReadable([&] { return WriteNet(job, file, kRows + 1, false); })) {
      std::optional<Exported> exported =
          IfReadable([&] { return WriteNet(job, file, kRows, true); });
      if (exported && TakeAnyBatch(twin->graph, kRows, exported->graph))
        return *std::move(exported);
    }
    return WriteNet(job, file, 0, true);
  } catch (const InputError& error) {
    Fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace
}  // namespace onnx

ExportSummary ExportOnnx(const std::filesystem::path& model, const std::filesystem::path& onnx) {
  Require(Lowered(onnx.extension()) != ".gguf",
          "{}: the result is ONNX, and this is the name of a GGUF file", onnx.string());
  const io::Path path = ModelPathIn(model);
  onnx::RequireFreshResult(onnx, {&path, 1}, "ONNX model", onnx::IsOnnxFile);
  onnx::Exported exported = onnx::WriteModel(path);
  const onnx::Graph& graph = exported.graph;
  ExportSummary summary{.output = onnx::Summarize(graph.outputs.front()),
                        .nodes = std::ssize(graph.operations)};
  for (const onnx::Port& input : graph.inputs) summary.inputs.push_back(onnx::Summarize(input));
  size_t values = 0;
  for (const auto& entry : graph.constants) values += entry.second.size();
  // Protobuf's limit of 2 GiB must also leave room for the nodes.
  if (constexpr size_t kMostValues = 500'000'000; values > kMostValues)
    summary.data_file = onnx.string() + ".data";
  Require(
      summary.data_file.empty() || !io::WouldReplace(summary.data_file) || onnx::IsOnnxFile(onnx),
      "{}: the weights would replace this file; choose another name", summary.data_file.string());

  onnx::Trial trial = onnx::AskModel(path, exported);
  const onnx::SerializedGraph bytes =
      onnx::SerializeGraph(std::move(exported.graph), summary.data_file.filename());
  summary.difference = onnx::ReadBack(bytes, std::move(trial));
  io::MakeFolder(onnx.parent_path());
  if (!summary.data_file.empty()) io::WriteUsersFile(summary.data_file, bytes.data);
  io::WriteUsersFile(onnx, bytes.graph);
  return summary;
}

}  // namespace singa
