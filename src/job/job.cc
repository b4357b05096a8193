#include "singa/job/job.h"

#include "job/reading.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

constexpr uint64_t kMaxJobBytes = uint64_t{16} << 20;

}  // namespace

struct Job::State {
  Origin origin;
  JobProto proto;
  io::SourceMap places;
  std::vector<std::string> notices;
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

Job::Job(Origin origin) {
  const auto state = std::make_shared<State>();
  state_ = state;
  state->origin = std::move(origin);
  const std::filesystem::path& file = state->origin.file;
  JobProto& job = state->proto;
  state->places = io::ParsePrototxt(state->origin.text, state->origin.source, job);
  const auto name_layers = [&] {
    WithinField("neuralnet", "", [&] { NameLayers(*job.mutable_neuralnet()); });
  };
  Locating([&] {
    name_layers();  // Overrides address layers by name, and may add unnamed ones.
    for (const std::string& assignment : state->origin.overrides)
      ApplyOverride(assignment, job, state->places);
    name_layers();
    RequireField(job.neuralnet().layer_size() > 0, "neuralnet",
                 "the job has no layers; they go in neuralnet {{ layer {{ ... }} }}");
    if (job.name().empty()) job.set_name(file.empty() ? "job" : file.stem().string());
    Upgrade(job);
    for (const auto& notices : {ApplyRules(job, file.parent_path()), FindIdleFields(job)}) {
      for (const FieldNotice& notice : notices) {
        state->notices.push_back(Locate(notice.field) + ": " + notice.message);
      }
    }
  });
}

const Job::Origin& Job::origin() const { return state_->origin; }
const JobProto& Job::proto() const { return state_->proto; }
std::string Job::ToString() const { return io::PrintPrototxt(state_->proto); }
const std::vector<std::string>& Job::notices() const { return state_->notices; }
std::string Job::Locate(const std::string& field) const { return state_->places.Locate(field); }

}  // namespace singa
