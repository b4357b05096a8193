#pragma once

// What a supervisor and its processes say to each other, as CBOR. The supervisor leaves its order
// in a file of their private folder, and may later send "stop". A process sends events: pairs of a
// kind and a value.

#include <nlohmann/json.hpp>

#include "comm/failure_monitor.h"
#include "config/job_origin.h"
#include "singa/job/inspect.h"

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& j, const std::optional<T>& value) { j = value ? json(*value) : json(); }
  static void from_json(const json& j, std::optional<T>& value) {
    value = j.is_null() ? std::nullopt : std::optional(j.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<singa::Milliseconds> {
  static void to_json(json& j, const singa::Milliseconds& time) { j = time.count(); }
  static void from_json(const json& j, singa::Milliseconds& time) {
    time = singa::Milliseconds(j.get<double>());
  }
};

template <>
struct nlohmann::adl_serializer<std::filesystem::path> {
  static void to_json(json& j, const std::filesystem::path& path) { j = path.native(); }
  static void from_json(const json& j, std::filesystem::path& path) { path = j.get<std::string>(); }
};

namespace singa {

/// Holds the number of a supervised process, a space, and the private folder.
inline constexpr const char* kSupervisedVariable = "SINGA_SUPERVISED";
inline constexpr const char* kOrderFile = "order";

enum class Event : uint8_t {
  kAlive,
  kFailure,  ///< A comm::Failure.
  kDone,     ///< From the first process, with its RunResult or BenchResult.
  // Only the first process sends these.
  kNotice,
  kClaim,  ///< See TrainHere.
  kStart,
  kStep,
  kReport,
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobOrigin, text, overrides, source, file)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceOptions, name, threads, precision, deterministic,
                                   wide_vectors, winograd, autotune)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BenchOptions, duration, layers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metric, name, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, step, phase, samples, metrics)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunStart, name, device, device_description, folder, params, step,
                                   train_steps, samples_per_step, samples_per_epoch, resumed,
                                   cluster)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunProgress, step, loss)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunResult, finished, step, checkpoint, model, validation, test,
                                   stopped_early, data_wait_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BenchResult, device, device_description, step, mean_step,
                                   steps_timed, samples_per_step, params, flops_per_step, replayed,
                                   peak_device_bytes, peak_rss_bytes, cluster, bytes_per_step)

}  // namespace singa
