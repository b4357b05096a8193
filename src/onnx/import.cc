// Importing: the inputs, the loss and the model file around the layers of a graph's nodes.

#include <algorithm>
#include <cmath>

#include "config/job_origin.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/table/row_layout.h"
#include "data/user_data.h"
#include "io/durable.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/preprocessing.h"
#include "onnx/batching.h"
#include "onnx/conversion.h"
#include "onnx/file.h"
#include "onnx/tidy.h"
#include "singa/tools/onnx.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/preprocessing_notes.h"

namespace singa {
namespace onnx {
namespace {

void ChooseOutputs(Graph& graph, const std::string& until) {
  Require(!until.empty() || !graph.outputs.empty(), "it has no output");
  if (until.empty()) return;
  Names tensors;
  for (const Operation& node : graph.operations)
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  if (std::ranges::count(tensors, until) == 0)
    Fail("it has no tensor \"{}\"; {}", until, Suggest(until, tensors));
  graph.outputs = {{until}};
}

/// Fills in the sizes of a sample, in each input that has as many and leaves some open.
void CloseShapes(Graph& graph, const Ints& sample) {
  Require(!graph.inputs.empty(), "its output depends on no input");
  for (Port& input : graph.inputs) {
    Require(input.type != 0 && input.type != kStringType,
            "its input \"{}\" is no tensor of numbers", input.name);
    if (!input.has_shape) input.shape.assign(sample.size() + 1, Port::kFree);
    bool fits = input.shape.size() == sample.size() + 1;
    for (size_t i = 0; fits && i < sample.size(); ++i)
      fits = sample[i] > 0 && (input.shape[i + 1] < 0 || input.shape[i + 1] == sample[i]);
    Require(fits || sample.empty() || &input != &graph.inputs.front(),
            "samples {} do not fit its input {}; leave the batch out", Describe(sample),
            Describe(input.shape));
    if (fits) std::ranges::copy(sample, input.shape.begin() + 1);
    Require((input.has_shape || !sample.empty()) &&
                (input.shape.size() < 3 ||
                 std::count(input.shape.begin() + 2, input.shape.end(), Port::kFree) == 0),
            "it leaves the shape of its input \"{}\" open; give that of a sample, as in --shape "
            "3,224,224",
            input.name);
  }
}

LayerProto& AddLayer(NetProto& net, const std::string& fields) {
  io::ParsePrototxt(fields, "its layer", *net.add_layer());
  return *net.mutable_layer()->rbegin();
}

std::string FieldNameFor(const Port& port) {
  std::string name = port.name.substr(0, port.name.find(':'));
  if (name.ends_with(data::kLengthSuffix)) name[name.rfind('.')] = '_';
  if (data::FieldNamedBy(name) != name || name.empty()) name.insert(0, "input_");
  return name;
}

void SqueezeInput(Graph& graph, Batching& batching, Port& port, const Shape& given,
                  const Ints& axes) {
  graph.operations.insert(graph.operations.begin(),
                          {"Squeeze", "", {port.name + "/given"}, {port.name}, {{"axes", axes}}});
  port.name += "/given";
  for (Facts& facts : batching.runs) facts[port.name] = {given.Batch(1), port.type};
}

/// One input of one size is the samples, and any others are fields. Returns how layers name each.
std::map<std::string, std::string> AddInputs(Graph& graph, Batching& batching, NetProto& net,
                                             ImportSummary& summary) {
  std::map<std::string, std::string> sources;
  for (Port& port : graph.inputs) {
    const Shape whole = batching.runs[0].at(port.name).shape;
    const bool varies = port.shape.size() > 1 && port.shape[1] == Port::kFree;
    const Shape sample =
        whole.rank() > 0 && (!batching.per_sample || whole[0] == 1) ? whole.Sample() : whole;
    Require(sample.elements() > 0 && (!varies || sample != whole),
            "singa cannot take its input \"{}\" in the shape {}", port.name, Describe(port.shape));
    const std::string name = FieldNameFor(port);
    const bool plain = graph.inputs.size() == 1 && !varies;
    const bool integer = !plain && !IsRealType(port.type);
    const Shape given = data::WithFeatures({name, sample, integer, varies});
    StoreProto& store = *net.mutable_layer(0)->mutable_store_conf();
    if (plain) {
      store.mutable_shape()->Assign(given.begin(), given.end());
    } else {
      io::ParsePrototxt(fmt::format("shape: {0} integer: {1} varies: {2} {3}", given, integer,
                                    varies, varies ? "unpadded: true" : ""),
                        name, *store.add_field());
      store.mutable_field()->rbegin()->set_name(name);
      store.set_has_samples(false);
      store.mutable_shape()->Resize(1, 1);
    }
    // The graph gets neither an axis of rows that it lacks, nor that of features which reals have.
    Ints added;
    if (sample == whole) added.push_back(0);
    if (given != sample) added.push_back(-1);
    if (!added.empty()) SqueezeInput(graph, batching, port, given, added);
    sources[port.name] = plain ? "data" : "data:" + name;
    if (summary.inputs.empty()) summary.input_shape = given;
    Ints shown = SizesOf(sample.Batch(Port::kFree));
    if (varies) shown[1] = Port::kFree;
    summary.inputs.push_back(Summarize({name, shown, port.type}));
  }
  return sources;
}

/// A softmax over each sample's values gives way to the loss, whose net for prediction has it
/// again.
bool TakeOutSoftmax(Graph& graph, const Facts& facts) {
  const std::string& y = graph.outputs.front().name;
  const auto last = std::ranges::find(graph.operations, Names{y}, &Operation::outputs);
  const Shape& shape = facts.at(y).shape;
  if (last == graph.operations.end() || last->type != "Softmax" || shape.rank() != 2 ||
      shape[1] < 2 || AxisOf(last->Int("axis", 1), 2) != 1)
    return false;
  *last = {"Identity", "", last->inputs, last->outputs};
  if (std::ranges::count(graph.inputs, last->inputs[0], &Port::name) == 0)
    graph.outputs.front().name = last->inputs[0];
  graph.Prune();
  return true;
}

/// Each output gets a layer of its name.
void NameOutputs(Graph& graph) {
  std::set<std::string> taken = {"data", "loss"};
  for (Port& port : graph.outputs) {
    const bool given = graph.constants.contains(port.name) ||
                       std::ranges::count(graph.inputs, port.name, &Port::name) > 0;
    Require(!given, "its output \"{}\" is an input or a constant", port.name);
    if (graph.outputs.size() == 1) return;
    graph.AddNodeBefore(port.name, "Identity");
    graph.operations.back().outputs = {port.name = Claim(port.name, taken)};
  }
}

/// A table's export starts with the encoding of its columns, which an input layer does better.
void TakeTable(Graph& graph, LayerProto& input) {
  if (!graph.metadata.contains(kEncodedRowsKey) || !graph.metadata.contains(kTableKey)) return;
  const std::string rows = graph.metadata.at(kEncodedRowsKey);
  TableProto conf;
  io::ParsePrototxt(graph.metadata.at(kTableKey), "its metadata", conf);
  conf.clear_target_scale();  // The graph gives the targets' own units.
  // The last two nodes of a forecast bring it to the scale of its window, which a model does
  // itself.
  if (conf.has_forecast() && graph.operations.size() > 2 && graph.operations.end()[-2].HasInput(0))
    graph.outputs = {{graph.operations.end()[-2].inputs[0]}};
  std::erase_if(graph.operations,
                [&](const Operation& node) { return node.outputs == Names{rows}; });
  for (Operation& node : graph.operations)
    std::ranges::replace(node.inputs, rows, data::kColumnsField);
  std::erase_if(graph.inputs, [](const Port& port) { return port.name == data::kColumnsField; });
  graph.inputs.push_back({data::kColumnsField, {Port::kFree, data::RowLayout(conf).width()}});
  graph.Prune();
  if (graph.inputs.size() > 1) return;
  input.set_type(kTableInput);
  *input.mutable_table_conf() = std::move(conf);
}

/// Returns the value of white that the graph expects, if it starts by scaling its pictures.
std::optional<float> WhiteFor(const Graph& graph) {
  if (graph.inputs.size() != 1 || graph.inputs[0].shape.size() != 4) return std::nullopt;
  std::string x = graph.inputs[0].name;
  float gain = 1;
  float mean = 0;
  for (const Operation& node : graph.operations) {
    if (!node.HasInput(0) || node.inputs[0] != x || node.type == "Shape") continue;
    const bool scales = IsAmong(node.type, {"Add", "Sub", "Mul", "Div"}) && node.HasInput(1) &&
                        graph.constants.contains(node.inputs[1]);
    if (!scales && !IsAmong(node.type, {"Cast", "Transpose"})) break;
    const float number =
        scales ? std::fabs(graph.constants.at(node.inputs[1]).ToFloats().at(0)) : 0;
    if (IsAmong(node.type, {"Mul", "Div"})) gain *= node.type == "Mul" ? number : 1 / number;
    if (IsAmong(node.type, {"Add", "Sub"})) mean += number / gain;
    x = node.result();
  }
  if (graph.inputs[0].type == kUInt8Type || gain < 1.0F / 16 || mean > 16) return 255;
  return gain > 1.5F && mean > 0 ? std::optional(1.0F) : std::nullopt;
}

/// Has the model take pictures, and puts a layer after its input if the graph wants their channels
/// last.
void TakePictures(const LayerProto& preprocessing, NetProto& net, std::string& source) {
  LayerProto& input = *net.mutable_layer(0);
  const Shape sample = data::WrittenShape(input.store_conf());
  const Shape planes = models::AsPlanes(sample);
  input.MergeFrom(preprocessing);
  input.mutable_store_conf()->mutable_shape()->Assign(planes.begin(), planes.end());
  if (planes != sample)
    AddLayer(net, models::kChannelsLastLayer).set_name(source = "channels_last");
}

/// Returns how layers name each of the graph's inputs.
std::map<std::string, std::string> AddInputLayers(Graph& graph, Batching& batching,
                                                  const std::optional<LayerProto>& beside,
                                                  const ImportOptions& options, NetProto& net,
                                                  ImportSummary& summary) {
  constexpr int kBatchSize = 32;
  std::map<std::string, std::string> sources = AddInputs(graph, batching, net, summary);
  net.mutable_layer(0)->mutable_store_conf()->add_batchsize(batching.per_sample ? 1 : kBatchSize);
  TakePixelFormat(graph, *net.mutable_layer(0));
  const bool scaled = !options.mean.empty() || !options.deviation.empty();
  if (!options.preprocess && !scaled) return sources;
  LayerProto preprocessing = options.preprocess && beside ? *beside : LayerProto();
  if (scaled) models::ScalePixels(options.mean, options.deviation, preprocessing);
  TakePictures(preprocessing, net, sources.begin()->second);
  summary.input_shape = data::WrittenShape(net.layer(0).store_conf());
  return sources;
}

/// Returns the output with its batch first, and with the sizes free that follow a length.
Port Described(const std::string& output, const Batching& batching) {
  const Fact& fact = batching.runs[0].at(output);
  Port port{output, SizesOf(fact.shape), fact.type};
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    if (port.shape[axis] != batching.runs[2].at(output).shape[axis]) port.shape[axis] = Port::kFree;
  }
  if (fact.shape[0] != batching.rows[0] || port.shape[0] == Port::kFree)
    port.shape.insert(port.shape.begin(), 1);
  port.shape[0] = Port::kFree;
  return port;
}

/// Returns the layers that follow the graph's.
Names ChooseLoss(Graph& graph, const Batching& batching, const ImportOptions& options,
                 StoreProto& store, ImportSummary& summary) {
  const Ints y = Described(graph.outputs.front().name, batching).shape;
  const bool varies = std::ranges::count(y, Port::kFree) > 1;
  summary.output_size =
      batching.runs[0].at(graph.outputs.front().name).shape.elements() / batching.rows[0];
  const bool softmax = options.classifies.value_or(true) && y.size() == 2 && !varies &&
                       TakeOutSoftmax(graph, batching.runs[0]);
  summary.classifies = options.classifies.value_or(softmax);
  Require(!summary.classifies || summary.output_size > 1,
          "it has one value for each sample, and classes need a score each");
  if (const Names classes = ClassNamesOf(graph); summary.classifies && options.until.empty()) {
    Require(std::ssize(classes) <= summary.output_size, "it names {} classes, but has {} scores",
            classes.size(), summary.output_size);
    store.mutable_class_name()->Add(classes.begin(), classes.end());
  }
  Names layers;
  if (!varies && y.size() != 2) layers.emplace_back("name: 'flat_output' type: kFlatten");
  if (!varies || summary.classifies)
    layers.emplace_back(summary.classifies ? "name: 'loss' type: kSoftmaxLoss"
                                           : "name: 'loss' type: kEuclideanLoss");
  return layers;
}

io::TensorFile ModelOf(Graph graph, const io::Path& path, const ImportOptions& options,
                       ImportSummary& summary) {
  JobProto job;
  job.set_name(path.stem().string());
  NetProto& net = *job.mutable_neuralnet();
  LayerProto& input = AddLayer(net, "name: 'data' type: kArrayInput");
  TakeTable(graph, input);
  ChooseOutputs(graph, options.until);
  NameOutputs(graph);
  Tidy(graph);
  io::TensorFile file;
  std::optional<LayerProto> beside = FindPreprocessing(path, options.preprocess, file);
  const bool open = beside && !graph.inputs.empty() && graph.inputs[0].shape.size() == 4 &&
                    graph.inputs[0].shape[2] == Port::kFree;
  try {
    CloseShapes(graph, options.input_shape.empty() && open
                           ? SizesOf(data::WrittenShape(beside->store_conf()))
                           : options.input_shape);
  } catch (const InputError&) {
    TraceShapes(graph, {});  // No shape would help a graph with operators that singa lacks.
    throw;
  }
  Batching batching = PrepareForBatches(graph);
  if (const std::optional<float> white = WhiteFor(graph)) {
    beside = beside.value_or(LayerProto());
    models::ScalePixels({}, std::array{1 / *white}, *beside);
  }
  if (beside) NotePreprocessing(*beside, file);
  summary.per_sample = batching.per_sample;
  const std::map<std::string, std::string> sources =
      AddInputLayers(graph, batching, beside, options, net, summary);
  for (const Port& port : graph.outputs)
    summary.outputs.push_back(Summarize(Described(port.name, batching)));
  const Names last = ChooseLoss(graph, batching, options, *input.mutable_store_conf(), summary);
  AddLayers(std::move(graph), batching, sources, net, file);
  for (const std::string& layer : last) AddLayer(net, layer);

  summary.layers = net.layer_size();
  const Job parsed({.text = io::PrintPrototxt(job), .source = "its job", .in_model = true});
  io::TensorFile model =
      StartModelFile(parsed.proto(), *ShapeOnlyNetOf(parsed, file, 0, ParamStore::MakeHollow()));
  for (const auto& [name, tensor] : file.tensors)
    summary.weights += IsStatisticName(name) ? 0 : tensor.size();
  model.tensors.merge(file.tensors);
  model.metadata.merge(file.metadata);
  return model;
}

}  // namespace
}  // namespace onnx

ImportSummary ImportOnnx(const std::filesystem::path& onnx, const std::filesystem::path& model,
                         const ImportOptions& options) {
  std::vector<io::Path> inputs = {onnx};
  onnx::Graph graph = onnx::ReadGraph(onnx, inputs);
  onnx::RequireFreshResult(model, inputs, "model of singa's", [](const io::Path& path) {
    return IfReadable([&] { return HasJob(io::ReadMetadata(path)); }).value_or(false);
  });
  ImportSummary summary;
  io::TensorFile file;
  try {
    file = onnx::ModelOf(std::move(graph), onnx, options, summary);
  } catch (const InputError& error) {
    Fail("{}: {}", onnx.string(), error.what());
  }
  io::MakeFolder(model.parent_path());
  io::WriteUsersFile(model, io::StreamTensors(file));
  return summary;
}

}  // namespace singa
