// Loading, describing, testing and exporting models.

#include "c_api/model.h"

#include <algorithm>

#include "c_api/callbacks.h"
#include "c_api/data.h"
#include "c_api/options.h"
#include "c_api/status.h"
#include "data/format.h"
#include "data/table/typed_table.h"
#include "io/hub/name.h"
#include "predict/model_state.h"
#include "singa/net/registry.h"
#include "singa/tools/export.h"
#include "singa/tools/onnx.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::c_api {
namespace {

std::filesystem::file_time_type TimeOfWriting(const io::Path& path) {
  std::error_code ignored;
  return std::filesystem::last_write_time(path, ignored);
}

void LoadPlugins(Options& given) {
  for (const io::Path& plugin : given.Get<std::vector<io::Path>>("plugin")) LoadPlugin(plugin);
}

/// `path` is empty for a model from bytes.
ModelOptions ModelOptionsOf(const char* json, const io::Path& path, const CallScope& call) {
  Options given(json);
  ModelOptions options{.device = given.TakeDevice(), .overrides = given.TakeOverrides()};
  options.device.on_notice = call.OnNotice();
  options.table = given.TakeTable();
  std::optional<int> threads_per_batch;
  given.Take("threads_per_batch", threads_per_batch)
      .Take("batch_size", options.batch_size)
      .Take("encoding", options.encoding)
      .Take("output", options.outputs)
      .Take("embed", options.embed)
      .Take("text", options.texts)
      .Take("target", options.targets);
  LoadPlugins(given);
  given.RequireAllTaken();
  // A language model generates one text at a time, which therefore gets all the threads.
  const auto generates = [&] {
    const auto job = IfReadable([&] { return DescribeModel(path); });
    return job && std::ranges::any_of(job->neuralnet().layer(), data::IsText);
  };
  if (!threads_per_batch && !path.empty() && generates()) threads_per_batch = INT32_MAX;
  options.threads_per_batch = threads_per_batch.value_or(1);
  return options;
}

const char* WhatItReads(const Model& model) {
  const LayerProto& input = model.state().first_input();
  if (model.reads_text()) return "tokens";
  if (model.state().encodes_text()) return "texts";
  if (data::IsTable(input)) return "table";
  if (data::ReadsImageFiles(input)) return "images";
  return model.inputs().size() > 1 || data::HasOnlyFields(input) ? "fields" : "arrays";
}

Json DescribeFields(const std::vector<FieldSpec>& fields) {
  Json list = Json::array();
  for (const FieldSpec& field : fields) {
    list.push_back({{"name", field.name},
                    {"shape", std::vector<int64_t>(field.shape.begin(), field.shape.end())},
                    {"integer", field.integer},
                    {"varies", field.varies}});
  }
  return list;
}

Json DescribeLoaded(const Model& model) {
  constexpr int64_t kMostNames = 1 << 16;
  const bool named = !model.reads_text() && model.output_size() <= kMostNames && !model.segments();
  const LayerProto& input = model.state().first_input();
  const auto list = [](const auto& names) {
    return std::vector<std::string>(names.begin(), names.end());
  };
  return {{"reads", WhatItReads(model)},
          {"classifies", model.classifies()},
          {"segments", model.segments()},
          {"forecasts", model.forecasts()},
          {"classes", model.reads_text() ? std::vector<std::string>() : model.class_names()},
          {"names", named ? model.output_names() : std::vector<std::string>()},
          {"columns", model.table_columns()},
          {"positions", ColumnsByPosition(model)},
          {"texts", list(input.table_conf().text())},
          {"targets", list(input.has_image_conf() ? input.image_conf().target()
                                                  : input.table_conf().target())},
          {"inputs", DescribeFields(model.inputs())},
          {"outputs", DescribeFields(model.outputs())}};
}

std::string TestModel(const Model& model, const SingaData* data, const char* json) {
  Options given(json);
  const bool answers = given.Get<bool>("generate");
  const bool importance = given.Get<bool>("importance");
  const auto labels = given.Get<io::Path>("labels");
  given.RequireAllTaken();
  Require(!answers || labels.empty(), "chats have their own answers, and take no labels");
  std::optional<DataPath> own;
  const io::Path path = data != nullptr ? own.emplace(*data).path() : io::Path();
  Json result =
      Json::parse((answers ? model.TestAnswers(path) : model.Test(path, labels)).ToJson());
  if (importance) {
    for (const ColumnImportance& each : model.MeasureImportance(path))
      result["importance"].push_back({{"column", each.column}, {"increase", each.increase}});
  }
  return Dump(result);
}

std::string ForecastAsColumns(const Model& model, const SingaData& history) {
  const Forecasts forecasts = model.ForecastFile(DataPath(history).path());
  std::string step = "step";  // The table may have a column of that name.
  while (step == forecasts.time_column || step == forecasts.target ||
         std::ranges::count(forecasts.series_columns, step) > 0)
    step += '_';
  Json columns = Json::object();
  for (const Forecast& row : forecasts.rows) {
    for (size_t i = 0; i < row.series.size(); ++i)
      columns[forecasts.series_columns[i]].push_back(row.series[i]);
    columns[forecasts.time_column].push_back(row.time);
    columns[step].push_back(row.step);
    columns[forecasts.target].push_back(row.value);
  }
  return Dump(columns);
}

}  // namespace

std::vector<std::string> ColumnsByPosition(const Model& model) {
  const LayerProto& input = model.state().first_input();
  const TableProto& conf = input.table_conf();
  if (!data::IsTable(input) || data::TokenizesTable(input)) return {};
  std::vector<std::string> names;
  for (const std::string& name : conf.column()) {
    if (!data::Lists(conf.target(), name)) names.push_back(name);
  }
  if (names.empty() && model.table_columns().size() == 1) return model.table_columns();
  return names;
}

}  // namespace singa::c_api

SingaModel::SingaModel(const std::filesystem::path& path, singa::ModelOptions options)
    : options_(std::move(options)),
      path_(singa::io::IsHubName(path.native()) ? path : std::filesystem::absolute(path)),
      written_(singa::c_api::TimeOfWriting(path_)),
      model_(singa::Model::Load(path, options_)) {}

SingaModel::SingaModel(std::span<const std::byte> bytes, singa::ModelOptions options)
    : options_(std::move(options)), model_(singa::Model::FromBytes(bytes, options_)) {}

const singa::Model& SingaModel::embedder() const {
  if (options_.embed) return model_;
  const std::scoped_lock lock(mutex_);
  if (!embedder_) {
    singa::Require(!path_.empty(), "a model from bytes embeds only if it is loaded with \"embed\"");
    singa::Require(singa::c_api::TimeOfWriting(path_) == written_,
                   "{}: the file has changed since the model was loaded; load it again to embed",
                   path_.string());
    singa::ModelOptions options = options_;
    options.embed = true;
    options.outputs.clear();
    embedder_ = singa::Model::Load(path_, options);
  }
  return *embedder_;
}

SingaStatus SingaModelLoad(const char* model, const char* options, const SingaCallbacks* callbacks,
                           SingaModel** loaded) {
  namespace api = singa::c_api;
  return api::Returning(loaded, [&] {
    const api::CallScope call(callbacks);
    const singa::io::Path path = singa::ModelPathIn(api::NotNull(model, "model"));
    singa::RequireModelAt(path);
    return new SingaModel(path, api::ModelOptionsOf(options, path, call));
  });
}

SingaStatus SingaModelFromBytes(const void* bytes, size_t size, const char* options,
                                const SingaCallbacks* callbacks, SingaModel** loaded) {
  namespace api = singa::c_api;
  return api::Returning(loaded, [&] {
    const std::span content(static_cast<const std::byte*>(api::NotNull(bytes, "bytes")), size);
    return new SingaModel(content, api::ModelOptionsOf(options, {}, api::CallScope(callbacks)));
  });
}

void SingaModelFree(SingaModel* model) { delete model; }

SingaStatus SingaModelDescribe(const SingaModel* model, char** json) {
  namespace api = singa::c_api;
  return api::ReturningText(
      json, [&] { return api::Dump(api::DescribeLoaded(api::NotNull(model, "model")->model())); });
}

SingaStatus SingaModelTest(const SingaModel* model, const SingaData* data, const char* options,
                           const SingaCallbacks* callbacks, char** json) {
  namespace api = singa::c_api;
  return api::ReturningText(json, [&] {
    const api::CallScope call(callbacks);
    return api::TestModel(api::NotNull(model, "model")->model(), data, options);
  });
}

SingaStatus SingaModelForecast(const SingaModel* model, const SingaData* history, char** json) {
  namespace api = singa::c_api;
  return api::ReturningText(json, [&] {
    return api::ForecastAsColumns(api::NotNull(model, "model")->model(),
                                  *api::NotNull(history, "history"));
  });
}

SingaStatus SingaExport(const char* model, const char* path, const char* options,
                        const SingaCallbacks* callbacks) {
  namespace api = singa::c_api;
  return api::Guarded([&] {
    const api::CallScope call(callbacks);
    api::Options given(options);
    const auto format = given.Get<std::string>("format");
    const auto dtype = given.Get<std::string>("dtype");
    api::LoadPlugins(given);
    given.RequireAllTaken();
    api::NotNull(model, "model");
    if (const auto chosen = singa::ChooseExport(api::NotNull(path, "path"), format, dtype)) {
      singa::ExportLanguageModel(model, path, *chosen);
    } else {
      singa::ExportOnnx(model, path);
    }
  });
}
