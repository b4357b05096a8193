#include "onnx/read_back.h"

#include <algorithm>

#include "singa/job/model.h"
#include "weights/inherit_split.h"

namespace singa::onnx {

namespace {

/// What the inputs of reals get.
enum class Numbers : uint8_t { kAny, kPositive, kWhole };

Trial Ask(const Model& model, const Exported& exported, int64_t rows, Numbers numbers) {
  const Graph& graph = exported.graph;
  Trial trial;
  std::map<std::string, FieldValues> fields;
  std::vector<data::WindowScale> windows;
  for (const FieldSpec& spec : model.inputs()) {
    FieldValues& values = fields[spec.name];
    if (const auto table = exported.tables.find(spec.name); table != exported.tables.end()) {
      MadeUpRows made = MakeUpRows(table->second.first, table->second.second.columns, rows);
      values.reals = std::move(made.samples);
      windows = std::move(made.windows);
      trial.numbers.merge(made.numbers);
      trial.strings.merge(made.strings);
      continue;
    }
    const auto port = std::ranges::find(
        graph.inputs, exported.inputs.contains(spec.name) ? exported.inputs.at(spec.name) : "",
        &Port::name);
    const bool real =
        port != graph.inputs.end() && IsRealType(port->type) && numbers != Numbers::kWhole;
    const Constant made =
        RandomInput({spec.name, SizesOf(spec.shape.Batch(rows)), real ? kFloatType : kInt64Type}, 0,
                    numbers == Numbers::kPositive);
    if (port != graph.inputs.end())
      trial.numbers[port->name] = {made.shape, port->type, made.ToFloats()};
    spec.integer ? (void)(values.integers = made.integers) : (void)(values.reals = made.ToFloats());
    if (spec.varies) values.lengths.assign(rows, spec.shape[0]);
    if (exported.lengths.contains(spec.name))
      trial.numbers[exported.lengths.at(spec.name)] = Constant::OfIntegers({rows}, values.lengths);
  }
  trial.results = model.PredictFields(fields).begin()->second.reals;
  for (size_t i = 0; i < trial.results.size() && !windows.empty(); ++i)
    trial.results[i] =
        static_cast<float>(windows[i * rows / trial.results.size()].Unscaled(trial.results[i]));
  return trial;
}

}  // namespace

Trial AskModel(const io::Path& path, const Exported& exported) {
  constexpr int64_t kManyResults = 1 << 20;
  const Graph& graph = exported.graph;
  const int64_t free_rows =
      Product(std::span(graph.outputs.front().shape).subspan(1)) > kManyResults ? 1 : 3;
  const int64_t rows =
      graph.inputs.front().shape[0] == Port::kFree ? free_rows : graph.inputs.front().shape[0];
  const Model model =
      Model::Load(path, {.device = {.name = "cpu", .precision = Precision::kFloat32},
                         .threads_per_batch = INT32_MAX,
                         .batch_size = rows});
  // The net may take their logarithms, or take them for ids.
  const auto trial = IfReadable([&] { return Ask(model, exported, rows, Numbers::kAny); });
  return trial && !HasNan(trial->results)
             ? *trial
             : Ask(model, exported, rows, trial ? Numbers::kPositive : Numbers::kWhole);
}

double ReadBack(const SerializedGraph& bytes, Trial trial) {
  Graph graph = ParseGraph(bytes);
  // The interpreter has no strings, so they are looked up here.
  for (Operation& node : graph.operations) {
    if (node.type != kLabelEncoder) continue;
    const Names keys = node.Get("keys_strings", Names());
    Floats codes = node.Get("values_floats", Floats());
    codes.push_back(node.Real("default_float", 0));
    for (size_t row = 0; const std::string& cell : trial.strings.at(node.inputs[0]))
      trial.numbers.at(node.inputs[0]).reals.at(row++) =
          codes.at(std::ranges::find(keys, cell) - keys.begin());
    node = {"Identity", node.name, node.inputs, node.outputs};
  }
  const Floats found = Evaluate(graph, trial.numbers).front().reals;
  const bool draws = std::ranges::any_of(
      graph.operations, [](const Operation& node) { return node.type.starts_with("Random"); });
  const double difference =
      draws && found.size() == trial.results.size() ? 0 : Difference(found, trial.results);
  Require<Error>(difference <= kRounding,
                 "the ONNX graph's results differ from the model's by {:.2g} of the largest, so it "
                 "is not written",
                 difference);
  return difference;
}

}  // namespace singa::onnx
