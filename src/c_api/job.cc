// Making jobs, and training them.

#include <fmt/ranges.h>

#include <algorithm>

#include "c_api/callbacks.h"
#include "c_api/data.h"
#include "c_api/options.h"
#include "c_api/status.h"
#include "io/hub/name.h"
#include "io/text_file.h"
#include "singa/job/driver.h"
#include "singa/tools/init.h"

/// It is read anew for each run, as that may change its fields.
struct SingaJob {
  std::string text, findings = {};
  singa::io::Path file = {};  ///< Empty unless the job is one.
  std::vector<std::string> overrides = {};
  std::vector<singa::c_api::DataPath> data = {};

  singa::Job Read(const std::vector<std::string>& more) const {
    std::vector<std::string> all = overrides;
    all.insert(all.end(), more.begin(), more.end());
    return file.empty() ? singa::Job::FromString(text, all) : singa::Job::FromFile(file, all);
  }
};

namespace singa::c_api {
namespace {

InitOptions InitOptionsOf(const char* json) {
  Options given(json);
  InitOptions options;
  options.table = given.TakeTable();
  given.Take("target", options.targets)
      .Take("ignore", options.ignore)
      .Take("text", options.texts)
      .Take("from", options.from)
      .Take("full", options.full)
      .Take("mean", options.mean)
      .Take("std", options.deviation)
      .Take("skip_broken", options.skip_broken)
      .Take("task", options.task)
      .Take("encoding", options.encoding)
      .Take("categorical", options.categorical)
      .Take("missing", options.missing)
      .Take("group", options.group)
      .Take("time", options.time)
      .Take("series", options.series)
      .Take("horizon", options.horizon)
      .Take("threshold", options.threshold)
      .Take("name", options.name)
      .RequireAllTaken();
  return options;
}

SingaJob* NewJobFor(const SingaData& data, const char* json) {
  InitOptions options = InitOptionsOf(json);
  DataPath path(data);
  options.data = path.path();
  if (path.in_memory() && options.name.empty()) options.name = "job";
  NewJob made = InitJob(options);
  auto job = std::make_unique<SingaJob>(
      SingaJob{std::move(made.text), fmt::format("{}", fmt::join(made.findings, "\n"))});
  job->data.push_back(std::move(path));
  return job.release();
}

/// Throws InputError if the job is faulty.
SingaJob* NewChecked(SingaJob job) {
  job.Read({});
  return new SingaJob(std::move(job));
}

std::vector<std::string> OverridesOfRun(Options& given) {
  std::vector<std::string> overrides = given.TakeOverrides();
  if (const auto weights = given.Get<io::Path>("weights"); !weights.empty()) {
    overrides.push_back(
        "checkpoint_path=" +
        (io::IsHubName(weights.native()) ? weights : std::filesystem::absolute(weights)).string());
    overrides.emplace_back("step=");
  }
  return overrides;
}

ExistingRun ExistingRunOf(Options& given) {
  const bool resume = given.Get<bool>("resume");
  const bool overwrite = given.Get<bool>("overwrite");
  Require(!resume || !overwrite, "a run cannot both resume and overwrite");
  if (resume) return ExistingRun::kResume;
  return overwrite ? ExistingRun::kOverwrite : ExistingRun::kRefuse;
}

std::string Train(const SingaJob& job, const char* json, const CallScope& call) {
  Options given(json);
  DeviceOptions device = given.TakeDevice();
  device.on_notice = call.OnNotice();
  ClusterOptions cluster;
  given.Take("workers", cluster.workers)
      .Take("overcommit", cluster.overcommit)
      .Take("program", cluster.program)
      .Take("join_launcher", cluster.join_launcher);
  // Another process could not read this one's memory.
  if (std::ranges::any_of(job.data, &DataPath::in_memory)) cluster.program.clear();
  const int folds = given.Get<int>("folds");
  const std::vector<std::string> overrides = OverridesOfRun(given);
  TrainingProgress progress(given.Get("progress", true) ? CurrentDisplay() : nullptr);
  const SingaCallbacks& callbacks = call.callbacks();
  const RunOptions options = {.folder = given.Get<io::Path>("out"),
                              .existing = ExistingRunOf(given),
                              .stop = call.stop(),
                              .on_start = [&](const RunStart& run) { progress.Start(run); },
                              .on_step =
                                  [&](const RunProgress& now) {
                                    progress.Step(now);
                                    if (callbacks.on_step != nullptr)
                                      callbacks.on_step(callbacks.user, now.step,
                                                        progress.run().train_steps, now.loss);
                                  },
                              .on_report =
                                  [&](const Report& report) {
                                    progress.Show(report);
                                    if (callbacks.on_report != nullptr)
                                      callbacks.on_report(callbacks.user, report.ToJson().c_str());
                                  },
                              .on_notice = device.on_notice};
  given.RequireAllTaken();
  const Driver driver(job.Read(overrides), device, cluster);
  if (folds > 0) return TrainingProgress::ToJson(driver.CrossValidate(folds, options));
  const RunResult result = driver.Train(options);
  progress.Finish(result);
  return progress.ToJson(result);
}

}  // namespace
}  // namespace singa::c_api

SingaStatus SingaJobInit(const SingaData* data, const char* options,
                         const SingaCallbacks* callbacks, SingaJob** job) {
  namespace api = singa::c_api;
  return api::Returning(job, [&] {
    const api::CallScope call(callbacks);
    return api::NewJobFor(*api::NotNull(data, "data"), options);
  });
}

SingaStatus SingaJobFromFile(const char* path, SingaJob** job) {
  namespace api = singa::c_api;
  return api::Returning(job, [&] {
    std::unique_ptr<SingaJob> own(api::NewChecked({.file = api::NotNull(path, "path")}));
    own->text = singa::io::ReadText(own->file, UINT64_MAX);
    own->file = std::filesystem::absolute(own->file);
    return own.release();
  });
}

SingaStatus SingaJobFromText(const char* text, SingaJob** job) {
  namespace api = singa::c_api;
  return api::Returning(job, [&] { return api::NewChecked({api::NotNull(text, "text")}); });
}

SingaStatus SingaJobSetData(SingaJob* job, const char* input, const SingaData* data) {
  namespace api = singa::c_api;
  return api::Guarded([&] {
    api::DataPath path(*api::NotNull(data, "data"));
    std::string assignment =
        fmt::format("layer.{}.store_conf.path={}", api::NotNull(input, "input"),
                    singa::io::AbsoluteDataPath(path.path()).string());
    api::NotNull(job, "job")->Read({assignment});
    job->data.push_back(std::move(path));
    job->overrides.push_back(std::move(assignment));
  });
}

const char* SingaJobText(const SingaJob* job) { return job != nullptr ? job->text.c_str() : ""; }

const char* SingaJobFindings(const SingaJob* job) {
  return job != nullptr ? job->findings.c_str() : "";
}

void SingaJobFree(SingaJob* job) { delete job; }

SingaStatus SingaTrain(const SingaJob* job, const char* options, const SingaCallbacks* callbacks,
                       char** result) {
  namespace api = singa::c_api;
  return api::ReturningText(result, [&] {
    return api::Train(*api::NotNull(job, "job"), options, api::CallScope(callbacks));
  });
}
