#include "singa/job/job.h"

#include <algorithm>

#include "config/job_origin.h"
#include "config/reading.h"
#include "core/text.h"
#include "io/text_file.h"
#include "net/passes/passes.h"
#include "net/user/user_types.h"

namespace singa {
namespace {

/// The job is read once for this alone, as a plug-in may define extensions that it uses.
void LoadPlugins(const JobOrigin& origin) {
  JobProto job;
  io::SourceMap places =
      io::ParsePrototxt(origin.text, origin.source, job, io::StrayExtensions::kDrop);
  for (const std::string& assignment : origin.overrides) {
    if (assignment.starts_with("plugin=")) ApplyOverride(assignment, job, places);
  }
  for (int i = 0; i < job.plugin_size(); ++i) {
    try {
      LoadPlugin(ResolvePath(job.plugin(i), origin.file.parent_path()));
    } catch (const InputError& error) {
      Fail("{}: {}", places.Locate(fmt::format("plugin[{}]", i)), error.what());
    }
  }
}

}  // namespace

struct Job::State {
  JobOrigin origin;
  JobProto proto;
  io::SourceMap places;
  std::vector<std::string> notices;
  std::vector<JobFeed> feeds;
};

Job Job::FromFile(const std::filesystem::path& path, std::span<const std::string> overrides) {
  return Job({io::ReadText(path, kMaxJobBytes),
              {overrides.begin(), overrides.end()},
              path.string(),
              path});
}

Job Job::FromString(const std::string& text, std::span<const std::string> overrides,
                    const std::string& source) {
  return Job({text, {overrides.begin(), overrides.end()}, source, {}});
}

Job::Job(JobOrigin origin) {
  const auto state = std::make_shared<State>();
  state_ = state;
  state->origin = std::move(origin);
  const std::filesystem::path& file = state->origin.file;
  JobProto& job = state->proto;
  const bool in_model = state->origin.in_model;
  if (!in_model && CanLoadPlugins()) LoadPlugins(state->origin);
  state->places =
      io::ParsePrototxt(state->origin.text, state->origin.source, job,
                        in_model ? io::StrayExtensions::kDrop : io::StrayExtensions::kRefuse);
  const auto name_layers = [&] {
    NamePretrained(*job.mutable_neuralnet());
    WithinField("neuralnet", "", [&] { NameLayers(*job.mutable_neuralnet()); });
  };
  Locating(*this, [&] {
    name_layers();  // Overrides address layers by name, and may add unnamed ones.
    for (const std::string& assignment : state->origin.overrides)
      ApplyOverride(assignment, job, state->places);
    name_layers();
    RequireField(job.neuralnet().layer_size() > 0, "neuralnet",
                 "the job has no layers; they go in neuralnet {{ layer {{ ... }} }}");
    if (job.name().empty()) job.set_name(file.empty() ? "job" : file.stem().string());
    if (!in_model) ExpandPretrained(job, file.parent_path());
    Upgrade(job);
    std::vector<FieldNotice> notices = ApplyRules(job, file);
    if (!in_model) SettleDefaults(job);
    std::ranges::move(FindIdleFields(job), std::back_inserter(notices));
    for (const FieldNotice& notice : notices)
      state->notices.push_back(Locate(notice.field) + ": " + notice.message);
  });
}

Job Job::WithData(const std::string& input, std::shared_ptr<DataSource> data) const {
  Require(data != nullptr, "the data for \"{}\" is null", input);
  std::vector<std::string> names;
  std::vector<int> found;
  for (int i = 0; i < proto().neuralnet().layer_size(); ++i) {
    const LayerProto& layer = proto().neuralnet().layer(i);
    if (!IsInput(layer)) continue;
    if (std::ranges::count(names, layer.name()) == 0) names.push_back(layer.name());
    if (Picks(input, layer)) found.push_back(i);
  }
  Require(!found.empty(), "the job has no input layer \"{}\"; {}", input, Suggest(input, names));
  Require(found.size() == 1,
          "the job has {0} inputs \"{1}\"; pick one by its phase, as in \"{1}@train\"",
          found.size(), input);
  const LayerProto& layer = proto().neuralnet().layer(found.front());
  Require(input == layer.name() || input == layer.name() + "@train" || !InPhase(layer, kTrain),
          "\"{0}\" is also the training input; give that phase an input of its own, with `include`",
          input);
  const auto state = std::make_shared<State>(*state_);
  std::erase_if(state->feeds, [&](const JobFeed& feed) { return feed.layer == found.front(); });
  state->feeds.push_back({found.front(), std::move(data)});
  Job fed = *this;
  fed.state_ = state;
  return fed;
}

const JobOrigin& Job::origin() const { return state_->origin; }
std::span<const JobFeed> Job::feeds() const { return state_->feeds; }
const JobProto& Job::proto() const { return state_->proto; }
std::string Job::ToString() const { return io::PrintPrototxt(state_->proto); }
const std::vector<std::string>& Job::notices() const { return state_->notices; }
std::string Job::Locate(const std::string& field) const { return state_->places.Locate(field); }

}  // namespace singa
