#pragma once

// The C API with owners for its handles.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <memory>

#include "singa/c_api.h"
#include "support/assertions.h"
#include "support/command.h"

namespace singa::test {

template <typename Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

/// Calls a function whose last argument gets a handle. A failure throws the library's message.
template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> Own(void (*free)(Handle*), Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  const SingaStatus status = function(arguments..., &handle);
  if (status == SINGA_BAD_INPUT) throw InputError(SingaLastError());
  if (status != SINGA_OK) throw Error(SingaLastError());
  return {handle, free};
}

template <typename Function, typename... Arguments>
nlohmann::json JsonFrom(Function function, Arguments... arguments) {
  return nlohmann::json::parse(Own(SingaTextFree, function, arguments...).get());
}

inline Owned<SingaData> ColumnsData(const std::vector<SingaColumn>& columns, int64_t rows) {
  return Own(SingaDataFree, SingaDataFromColumns, columns.data(), columns.size(), rows);
}

inline Owned<SingaData> JsonData(std::string_view json) {
  return Own(SingaDataFree, SingaDataFromJson, json.data(), json.size());
}

inline Owned<SingaData> TensorsData(const std::vector<SingaTensor>& tensors) {
  return Own(SingaDataFree, SingaDataFromTensors, tensors.data(), tensors.size());
}

inline Owned<SingaData> FilesData(const std::vector<const char*>& paths) {
  return Own(SingaDataFree, SingaDataFromFiles, paths.data(), paths.size());
}

inline Owned<SingaJob> JobFor(const Owned<SingaData>& data, const char* options) {
  return Own(SingaJobFree, SingaJobInit, data.get(), options, nullptr);
}

/// Trains for ten steps into "run", unless `more` says otherwise.
inline nlohmann::json TrainBriefly(const Owned<SingaJob>& job, const char* more = "{}",
                                   const SingaCallbacks& callbacks = {}) {
  auto options = nlohmann::json::parse(
      R"({"out": "run", "device": "cpu", "threads": 1, "set": {"train_steps": 10, "warmup_steps": 0}})");
  options.merge_patch(nlohmann::json::parse(more));
  return JsonFrom(SingaTrain, job.get(), options.dump().c_str(), &callbacks);
}

inline Owned<SingaModel> ModelAt(const char* path) {
  return Own(SingaModelFree, SingaModelLoad, path, R"({"device": "cpu", "threads": 1})", nullptr);
}

inline Owned<SingaValues> ValuesFor(const Owned<SingaModel>& model, const Owned<SingaData>& data) {
  return Own(SingaValuesFree, SingaModelPredict, model.get(), data.get(), nullptr);
}

inline std::vector<float> FloatsOf(const Owned<SingaValues>& result) {
  return {result->values, result->values + result->size};
}

}  // namespace singa::test
