// Importing: the input, the loss and the model file around the layers of a graph's nodes.

#include <algorithm>
#include <cmath>

#include "config/job_origin.h"
#include "core/text.h"
#include "io/prototxt/prototxt.h"
#include "onnx/conversion.h"
#include "onnx/file.h"
#include "onnx/simplify.h"
#include "onnx/translate.h"
#include "singa/tools/onnx.h"
#include "weights/model_file.h"

namespace singa {
namespace onnx {
namespace {

Names NamesOf(const std::vector<Port>& ports) {
  Names names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

std::string ChooseOutput(const Graph& graph, const std::string& until) {
  if (until.empty()) {
    Require(!graph.outputs.empty(), "it has no output");
    Require(graph.outputs.size() == 1,
            "it has the outputs {}, and a model has one; choose it with --until",
            ListSome(NamesOf(graph.outputs)));
    return graph.outputs.front().name;
  }
  Names tensors;
  for (const Operation& node : graph.operations)
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  if (std::ranges::count(tensors, until) == 0)
    Fail("it has no tensor \"{}\"; {}", until, Suggest(until, tensors));
  return until;
}

Port ChooseInput(const Graph& graph, const Ints& sample) {
  Require(!graph.inputs.empty(), "its output depends on no input");
  Require(graph.inputs.size() == 1, "it has the inputs {}, and singa imports a graph with one",
          ListSome(NamesOf(graph.inputs)));
  Port input = graph.inputs.front();
  if (!sample.empty()) {
    if (input.shape.empty()) input.shape.assign(sample.size() + 1, Port::kFree);
    bool fits = input.shape.size() == sample.size() + 1;
    for (size_t i = 0; fits && i < sample.size(); ++i)
      fits = sample[i] > 0 && (input.shape[i + 1] < 0 || input.shape[i + 1] == sample[i]);
    Require(fits, "samples {} do not fit its input {}; leave the batch out", Describe(sample),
            Describe(input.shape, true));
    std::ranges::copy(sample, input.shape.begin() + 1);
  }
  Require(input.shape.size() != 1,
          "its input \"{}\" has one axis; export it with a batch as the first", input.name);
  Require(!input.shape.empty() &&
              std::count(input.shape.begin() + 1, input.shape.end(), Port::kFree) == 0,
          "it leaves the shape of its input \"{}\" open; give that of a sample, as in --shape "
          "3,224,224",
          input.name);
  return input;
}

/// Whether the output is likely to be the scores of classes. A graph of ours has their softmax.
bool LooksLikeScores(const Graph& graph, NetDraft& net, const Signal& y) {
  const auto convolves = [](const DraftLayer& layer) { return layer.proto.type() == kConvolution; };
  return graph.producer != kProducer && net.MakerOf(y).proto.type() == kInnerProduct &&
         y.shape.size() == 1 && y.shape.front() > 1 && std::ranges::any_of(net.layers(), convolves);
}

/// Returns whether it is one of classes.
bool AddLoss(const Graph& graph, NetDraft& net, Signal y, std::optional<bool> wanted) {
  const bool softmax = net.MakerOf(y).proto.type() == kSoftmax;
  const bool classifies = wanted.value_or(softmax || LooksLikeScores(graph, net, y));
  Require(classifies || graph.operations.empty() || graph.operations.back().type != "LogSoftmax",
          "it ends in a LogSoftmax, which singa has only as a classifier's loss");
  Require(!classifies || Product(y.shape) > 1,
          "it has one value for each sample, and classes need a score each");
  if (!classifies || !softmax) {
    y = net.MadeAs(y, {Product(y.shape)});
    y = net.Add(classifies ? kSoftmaxLoss : kEuclideanLoss, {y}, y.made);
  }
  // A softmax gives way to the loss, whose net for prediction has it again.
  LayerProto& loss = net.MakerOf(y).proto;
  loss.set_name("loss");
  loss.clear_softmax_conf();
  if (classifies) loss.set_type(kSoftmaxLoss);
  return classifies;
}

/// Moves the layers into a job, and their values into `weights`.
JobProto JobOfDraft(NetDraft& net, const std::string& name, io::TensorFile& weights) {
  JobProto job;
  job.set_name(name);
  std::string before;
  for (DraftLayer& layer : net.layers()) {
    LayerProto& proto = *job.mutable_neuralnet()->add_layer();
    proto = std::move(layer.proto);
    if (proto.srclayers_size() == 1 && proto.srclayers(0) == before) proto.clear_srclayers();
    before = proto.name();
    for (const auto& [role, values] : layer.params) {
      Require(std::ranges::all_of(values.reals, [](float value) { return std::isfinite(value); }),
              "the {} of \"{}\" is not finite", role, proto.name());
      weights.tensors[JoinPath(proto.name(), role)] =
          io::StoredTensor::FromFloats(values.shape, values.reals);
    }
    layer.params.clear();
  }
  return job;
}

io::TensorFile ModelOf(Graph graph, const std::string& name, const ImportOptions& options,
                       ImportSummary& summary) {
  const std::string output = ChooseOutput(graph, options.until);
  Simplify(graph, output);
  const Port input = ChooseInput(graph, options.input_shape);
  NetDraft net({input.shape.begin() + 1, input.shape.end()});
  const Signal y = Translate(graph, input, output, net);
  graph.constants.clear();
  summary.classifies = AddLoss(graph, net, y, options.classifies);
  summary.output_size = Product(y.shape);

  const Names classes = ClassNamesOf(graph);
  if (summary.classifies && options.until.empty() && !classes.empty()) {
    Require(std::ssize(classes) <= summary.output_size, "it names {} classes, but has {} scores",
            classes.size(), summary.output_size);
    for (const std::string& each : classes)
      net.layers().front().proto.mutable_store_conf()->add_class_name(each);
  }
  TakePixelFormat(graph, net.layers().front().proto);
  io::TensorFile weights;
  const JobProto proto = JobOfDraft(net, name, weights);
  const Job job({.text = io::PrintPrototxt(proto), .source = "its job", .in_model = true});
  const std::shared_ptr<NeuralNet> shapes = ShapeOnlyNetOf(job, weights);
  summary.input_shape = shapes->layers().front()->shape().Sample();
  summary.layers = proto.neuralnet().layer_size();
  for (const auto& entry : weights.tensors) summary.weights += Product(entry.second.shape);
  io::TensorFile file = StartModelFile(job.proto(), *shapes);
  file.tensors.merge(weights.tensors);
  return file;
}

}  // namespace
}  // namespace onnx

ImportSummary ImportOnnx(const std::filesystem::path& onnx, const std::filesystem::path& model,
                         const ImportOptions& options) {
  std::vector<io::Path> inputs = {onnx};
  onnx::Graph graph = onnx::ReadGraph(onnx, inputs);
  onnx::RequireFreshResult(model, inputs, "model of singa's", [](const io::Path& path) {
    try {
      return HasJob(io::ReadMetadata(path));
    } catch (const InputError&) {
      return false;
    }
  });
  ImportSummary summary;
  std::string bytes;
  try {
    bytes = io::SerializeTensors(
        onnx::ModelOf(std::move(graph), onnx.stem().string(), options, summary));
  } catch (const InputError& error) {
    Fail("{}: {}", onnx.string(), error.what());
  }
  onnx::WriteResult(model, bytes);
  return summary;
}

}  // namespace singa
