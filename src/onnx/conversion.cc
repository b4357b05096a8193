#include "onnx/conversion.h"

#include <nlohmann/json.hpp>

#include "io/durable.h"
#include "io/folder.h"
#include "io/prototxt/prototxt.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "run/training.h"
#include "singa/job.pb.h"
#include "weights/model_file.h"

namespace singa::onnx {
namespace {

constexpr const char* kClassNamesKey = "singa.class_names";
constexpr const char* kPixelFormatKey = "singa.store_conf";

StoreProto PixelFormatIn(const StoreProto& store) {
  StoreProto format;
  *format.mutable_pixel_range() = store.pixel_range();
  if (store.has_channel_order()) format.set_channel_order(store.channel_order());
  return format;
}

}  // namespace

std::shared_ptr<NeuralNet> ShapeOnlyNetOf(const Job& job, const io::TensorFile& file,
                                          int64_t batch_size, std::shared_ptr<ParamStore> params) {
  NetSetup options = NetSetupOf(job.proto(), NetPhase::kPredict);
  options.device = Device::Open({.name = "cpu", .threads = 1});
  options.shapes_only = true;
  options.fuse = false;
  options.batch_size = batch_size;
  options.params = std::move(params);
  options.params->ExpectLoading(false);
  options.data = std::make_shared<DataCatalog>();
  ProvideStatistics(file, job.proto(), *options.data);
  return BuildNet(job.proto(), options);
}

void RequireFreshResult(const io::Path& result, std::span<const io::Path> inputs,
                        std::string_view kind, bool (*is_of_kind)(const io::Path&)) {
  std::error_code ignored;
  Require(!result.empty(), "the file to write has no name");
  Require(result.has_filename() && !io::IsFolder(result),
          "{}: this is a folder; name the file to write", result.string());
  for (const io::Path& input : inputs) {
    // A folder that is yet to be made, and then "..", may also lead there.
    const bool same = std::filesystem::equivalent(result, input, ignored) ||
                      std::filesystem::equivalent(result.lexically_normal(), input, ignored);
    Require(!same, "{}: the result would replace its own input; choose another name",
            result.string());
  }
  for (const io::Path& old : {result, result.lexically_normal()}) {
    Require(!io::WouldReplace(old) || is_of_kind(old),
            "{}: this file is no {}, and would be lost; choose another name", result.string(),
            kind);
  }
}

std::string Summarize(const Port& port) {
  const std::map<int64_t, const char*> names = {
      {kDoubleType, "float64"}, {kStringType, "string"}, {kBoolType, "bool"}};
  const char* const number = IsRealType(port.type) ? "float" : "int64";
  return fmt::format("{}: {} {}", port.name,
                     names.contains(port.type) ? names.at(port.type) : number,
                     Describe(port.shape));
}

void SetClassNames(const Names& names, Graph& graph) {
  graph.metadata[kClassNamesKey] =
      nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Names ClassNamesOf(const Graph& graph) {
  if (!graph.metadata.contains(kClassNamesKey)) return {};
  try {
    return nlohmann::json::parse(graph.metadata.at(kClassNamesKey)).get<Names>();
  } catch (const nlohmann::json::exception&) {
    Fail("its metadata {} is not a JSON array of strings", kClassNamesKey);
  }
}

void SetPixelFormat(const LayerProto& input, Graph& graph) {
  graph.metadata[kPixelFormatKey] = io::PrintPrototxt(PixelFormatIn(input.store_conf()));
}

void TakePixelFormat(const Graph& graph, LayerProto& input) {
  if (!graph.metadata.contains(kPixelFormatKey)) return;
  StoreProto store;
  io::ParsePrototxt(graph.metadata.at(kPixelFormatKey),
                    std::string("its metadata ") + kPixelFormatKey, store);
  input.mutable_store_conf()->MergeFrom(PixelFormatIn(store));
}

}  // namespace singa::onnx
