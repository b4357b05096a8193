#include "weights/stored_paths.h"

#include <functional>
#include <map>

#include "config/queries.h"
#include "core/check.h"
#include "io/hub/name.h"
#include "io/memory/memory_data.h"
#include "io/prototxt/prototxt.h"
#include "io/prototxt/user_conf.h"
#include "io/text_file.h"
#include "net/user/user_types.h"
#include "singa/core/mem_pool.h"
#include "singa/rule.pb.h"
#include "weights/run_files.h"

namespace singa {
namespace {

namespace pb = google::protobuf;
/// Gets a field's place in the job and its path, and returns the path that it is to have.
using Rewrite = std::function<std::string(const std::string&, const std::string&)>;

/// Rewrites the options that the registered class declares as paths.
void RewriteOptions(const pb::Message& owner, UserConfProto& conf, const std::string& at,
                    const Rewrite& rewrite) {
  const pb::Descriptor& schema = *owner.GetDescriptor();
  const pb::FieldDescriptor* const name =
      schema.FindFieldByName(&schema == AlgProto::descriptor() ? "user_alg" : "user_type");
  const RegisteredType* const type = FindUserType(owner.GetReflection()->GetString(owner, name));
  if (type == nullptr) return;
  const std::unique_ptr<Configurable> object =
      type->create({.memory = std::make_shared<PlainMemPool>()});
  for (const Option& option : object->options()) {
    for (UserOptionProto& written : *conf.mutable_option()) {
      if (written.name() != option.name || !std::holds_alternative<io::Path*>(option.value))
        continue;
      for (std::string& word : *written.mutable_value())
        word = io::Quoted(rewrite(JoinPath(at, option.name), io::Unquoted(word)));
    }
  }
}

/// A job that is stored has no list of paths.
void RewritePaths(pb::Message& message, const std::string& at, const Rewrite& rewrite) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->is_extension()) continue;
    const std::string place = JoinPath(at, field->name());
    if (field->message_type() == nullptr) {
      if (!field->is_repeated() && field->options().GetExtension(rule).path())
        reflection.SetString(&message, field, rewrite(place, reflection.GetString(message, field)));
    } else if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i)
        RewritePaths(*reflection.MutableRepeatedMessage(&message, field, i),
                     io::FieldPath(at, *field, i), rewrite);
    } else if (auto* conf =
                   dynamic_cast<UserConfProto*>(reflection.MutableMessage(&message, field))) {
      RewriteOptions(message, *conf, place, rewrite);
    } else {
      RewritePaths(*reflection.MutableMessage(&message, field), place, rewrite);
    }
  }
}

std::string NameOf(const io::Path& path) {
  if (io::IsHubName(path.native())) return path;
  if (io::IsMemoryPath(path)) return io::ContentNameOf(path);
  const io::Path normal = path.lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename();
}

/// Empty if the model is in no run folder, or in no checkpoint of one.
io::Path ResolvedJobOf(const io::Path& model) {
  std::error_code ignored;
  io::Path folder = std::filesystem::weakly_canonical(model, ignored).parent_path();
  if (folder.parent_path().filename() == "checkpoint") folder = folder.parent_path().parent_path();
  return io::Exists(folder / kResolvedJobName) ? folder / kResolvedJobName : io::Path();
}

}  // namespace

void StripPaths(JobProto& job) {
  RewritePaths(job, "", [](const std::string&, const std::string& path) { return NameOf(path); });
  // A model's output layers never write, and two of their names may be the same.
  int outputs = 0;
  ForEachLayer(*job.mutable_neuralnet(), "", [&](LayerProto& layer, const std::string&) {
    if (IsOutput(layer) && !layer.store_conf().path().empty())
      layer.mutable_store_conf()->set_path(fmt::format("output{}", ++outputs));
  });
}

JobProto ReadResolvedJob(const io::Path& file) {
  constexpr uint64_t kLargestJob = uint64_t{64} << 20;
  JobProto job;
  io::ParsePrototxt(io::ReadText(file, kLargestJob), file.string(), job,
                    io::StrayExtensions::kDrop);
  return job;
}

void RestorePaths(JobProto& job, const io::Path& model) {
  const io::Path file = ResolvedJobOf(model);
  if (file.empty()) return;
  JobProto resolved;
  try {
    resolved = ReadResolvedJob(file);
  } catch (const InputError&) {
    return;  // The model predicts without it, and a test says which file it lacks.
  }
  std::map<std::pair<std::string, std::string>, std::string> known;
  RewritePaths(resolved, "", [&](const std::string& place, const std::string& path) {
    return known[{place, NameOf(path)}] = path;
  });
  RewritePaths(job, "", [&](const std::string& place, const std::string& name) {
    const auto found = known.find({place, name});
    return found == known.end() ? name : found->second;
  });
}

}  // namespace singa
