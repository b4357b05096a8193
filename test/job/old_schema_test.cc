// Shows that each field and value in old/reference.txt parses and acts. A field acts if changing it
// in one of the old jobs changes what that job does, and a value if no other does the same.

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>

#include <array>
#include <set>

#include "core/check.h"
#include "io/formats/safetensors.h"
#include "io/prototxt/prototxt.h"
#include "job/old_jobs.h"
#include "singa/job.pb.h"
#include "singa/rule.pb.h"

namespace singa::test {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

constexpr std::array kShifts = {1, 5, 2, -1};

/// All that a job does, or why it is refused.
std::string Behaviour(const JobProto& job) {
  std::string seen;
  try {
    const Driver driver(Job::FromString(io::PrintPrototxt(job)));
    if (!job.has_updater()) {
      driver.Test();
      return ReadFile("sampled");
    }
    const RunResult result =
        driver.Train({.existing = ExistingRun::kOverwrite,
                      .on_start =
                          [&](const RunStart& start) {
                            seen += start.name + start.device_description + start.folder.string();
                          },
                      .on_report = [&](const Report& report) { seen += report.ToJson(); }});
    const fs::path folder = result.model.parent_path();
    for (const auto& entry : io::ReadTensors(result.model).tensors)
      seen += entry.first + entry.second.bytes.ToString();
    for (const auto& entry : RepeatableFingerprint(folder)) seen += entry.first;
    fs::remove_all(folder);
  } catch (const Error& error) {
    const std::string message = error.what();
    return "refused: " + message.substr(message.find(' '));  // Without the line.
  }
  return seen;
}

/// Changes one value of a field. An enum gets its `choice`-th.
void Change(pb::Message& message, const Field& field, int index, int choice) {
  using R = pb::Reflection;
  const R& r = *message.GetReflection();
  const int item = field.is_repeated() ? index : -1;
  const auto change = [&](auto get, auto get_repeated, auto set, auto set_repeated, auto changed) {
    if (item < 0) (r.*set)(&message, &field, changed((r.*get)(message, &field)));
    if (item >= 0)
      (r.*set_repeated)(&message, &field, item, changed((r.*get_repeated)(message, &field, item)));
  };
  const auto next = [](auto value) { return value + 1; };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      change(&R::GetInt32, &R::GetRepeatedInt32, &R::SetInt32, &R::SetRepeatedInt32,
             [&](int32_t value) { return value + kShifts.at(choice); });
      break;
    case Field::CPPTYPE_INT64:
      change(&R::GetInt64, &R::GetRepeatedInt64, &R::SetInt64, &R::SetRepeatedInt64, next);
      break;
    case Field::CPPTYPE_FLOAT:
      change(&R::GetFloat, &R::GetRepeatedFloat, &R::SetFloat, &R::SetRepeatedFloat,
             [&](float value) { return value / 2 + (choice == 0 ? 0.001F : 2.1F); });
      break;
    case Field::CPPTYPE_BOOL:
      r.SetBool(&message, &field, !r.GetBool(message, &field));
      break;
    case Field::CPPTYPE_ENUM:
      change(&R::GetEnum, &R::GetRepeatedEnum, &R::SetEnum, &R::SetRepeatedEnum,
             [&](auto /*value*/) { return field.enum_type()->value(choice); });
      break;
    default:
      if (item < 0) r.SetString(&message, &field, "other");
      if (item >= 0) r.SetRepeatedString(&message, &field, item, "other");
  }
}

std::string NameOf(std::string_view type, std::string_view member) {
  return fmt::format("{} {}", type, member);
}

/// Tries the fields of a job that are not yet known to act.
class Explorer {
 public:
  explicit Explorer(std::set<std::string> wanted) : wanted_(std::move(wanted)) {}

  void Explore(const std::string& text) {
    job_.Clear();
    io::ParsePrototxt(text, "job", job_);
    usual_ = Behaviour(job_);
    ASSERT_FALSE(usual_.starts_with("refused")) << usual_;
    ASSERT_EQ(Behaviour(job_), usual_) << "it must repeat, for a change to show anything";
    Visit(job_);
  }

  const std::set<std::string>& unseen() const { return wanted_; }

 private:
  /// Returns whether any field within it acts.
  bool Visit(pb::Message& message) {
    const pb::Reflection& r = *message.GetReflection();
    const pb::Descriptor& type = *message.GetDescriptor();
    bool any = false;
    for (int i = 0; i < type.field_count(); ++i) {
      const Field& field = *type.field(i);
      const int count = field.is_repeated() ? r.FieldSize(message, &field)
                                            : static_cast<int>(r.HasField(message, &field));
      const std::string name = NameOf(type.full_name(), field.name());
      bool acts =
          field.message_type() == nullptr && wanted_.contains(name) && Acts(message, field, count);
      for (int k = 0; k < count; ++k) {
        if (field.enum_type() != nullptr) TryValue(message, field, k);
        if (field.message_type() == nullptr) continue;
        pb::Message& inner = field.is_repeated() ? *r.MutableRepeatedMessage(&message, &field, k)
                                                 : *r.MutableMessage(&message, &field);
        acts = Visit(inner) || acts || (wanted_.contains(name) && ActsAsAWhole(inner));
      }
      if (acts) wanted_.erase(name);
      any = any || acts;
    }
    return any;
  }

  bool ActsAsAWhole(pb::Message& block) {
    const std::string before = block.SerializeAsString();
    block.Clear();
    const bool acts = Behaviour(job_) != usual_;
    return block.ParseFromString(before) && acts;
  }

  /// What the job does with one value changed. The message's blocks are set aside meanwhile, so
  /// that those who are visiting them keep their own.
  std::string Changed(pb::Message& message, const Field& field, int index, int choice) {
    const std::unique_ptr<pb::Message> own(message.New());
    own->CopyFrom(message);
    message.GetReflection()->Swap(&message, own.get());
    Change(message, field, index, choice);
    std::string changed = Behaviour(job_);
    message.GetReflection()->Swap(&message, own.get());
    return changed;
  }

  /// A refusal counts only for a name or a path, and for what must agree with the rest of the net.
  bool Acts(pb::Message& message, const Field& field, int count) {
    static const std::set<std::string> bound = {
        "num_concates", "num_splits", "num_slices", "concate_dim", "slice_dim", "shape",
        "hdim",         "vocab_size", "has_label",  "unroll_len",  "alg",       "input"};
    const bool text = field.cpp_type() == Field::CPPTYPE_STRING;
    if (count == 0 &&
        (field.is_repeated() || text || message.GetDescriptor() != RGBImageProto::descriptor()))
      return false;
    const bool may_refuse = text || bound.contains(std::string(field.name()));
    const int choices = field.cpp_type() == Field::CPPTYPE_INT32 ? int{kShifts.size()} : 2;
    for (int choice = 0; choice < choices; ++choice) {
      const std::string changed = Changed(message, field, count - 1, choice);
      if (changed != usual_ && (may_refuse || !changed.starts_with("refused"))) return true;
    }
    return false;
  }

  /// Many layer types are other names for the same, so each is only told from having none.
  void TryValue(pb::Message& message, const Field& field, int index) {
    const pb::Reflection& r = *message.GetReflection();
    const pb::EnumValueDescriptor& value =
        *(field.is_repeated() ? r.GetRepeatedEnum(message, &field, index)
                              : r.GetEnum(message, &field));
    const std::string name = NameOf(value.type()->full_name(), value.name());
    const bool layer = value.type() == LayerType_descriptor();
    if (!wanted_.contains(name)) return;
    for (int other = 0; other < (layer ? 1 : value.type()->value_count()); ++other) {
      const bool synonym =
          value.type() == AlgType_descriptor() && value.number() != kCD && other < 2;
      if (other != value.index() && !synonym && Changed(message, field, index, other) == usual_)
        return;
    }
    wanted_.erase(name);
  }

  std::set<std::string> wanted_;
  JobProto job_;
  std::string usual_;
};

/// Checks that each entry is in the schema, with a notice if and only if it is marked for one.
/// Returns those without a mark.
std::set<std::string> ReadReference() {
  const pb::DescriptorPool& pool = *JobProto::descriptor()->file()->pool();
  std::set<std::string> plain;
  for (const std::string& line : Split(ReadFile("reference.txt"))) {
    const Strings words = Split(line, ' ');
    const std::string type = "singa." + words.front();
    for (size_t i = 1; line.front() != '#' && i < words.size(); ++i) {
      const std::string name = words[i].substr(0, words[i].find_first_of("?!*."));
      if (name == words[i]) plain.insert(NameOf(type, name));
      if (const pb::EnumDescriptor* values = pool.FindEnumTypeByName(type)) {
        EXPECT_NE(values->FindValueByName(name), nullptr) << name;
      } else if (const Field* field = pool.FindFieldByName(JoinPath(type, name))) {
        EXPECT_EQ(field->options().GetExtension(rule).unused(),
                  words[i].ends_with('?') || words[i].ends_with('!'))
            << name;
      } else {
        ADD_FAILURE() << type << " has no " << name;
      }
    }
  }
  return plain;
}

TEST_F(OldJobs, EveryFieldAndValueOfTheOldSchemaActs) {
  Explorer explorer(ReadReference());
  ASSERT_GT(explorer.unseen().size(), 250U);
  for (const char* name :
       {"rare_dummies", "rare_time", "rare_inputs", "rare_images", "rare_sizes", "rare_draws"})
    explorer.Explore(ReadFile(fmt::format("{}.conf", name)));

  const std::string plain =
      Replaced(Replaced(ReadFile("rare_dummies.conf"), "train_steps: 2", "train_steps: 4"),
               "type: kSGD learning_rate { type: kFixed base_lr: 0.1 }", "RULE");
  for (const char* updater : {"type: kNesterov momentum: 0.9 weight_decay: 0.1 learning_rate { "
                              "type: kStep step_conf { gamma: 0.5 change_freq: 1 } }",
                              "type: kAdaGrad delta: 0.1 learning_rate { type: kLinear linear_conf "
                              "{ change_freq: 9 final_lr: 0.1 } }",
                              "type: kRMSProp rmsprop_conf { rho: 0.9 } learning_rate { type: "
                              "kExponential exponential_conf { change_freq: 2 } }",
                              "type: kAdaDelta adadelta_conf { rho: 0.5 } learning_rate { type: "
                              "kInverse inverse_conf { gamma: 0.5 pow: 2 } }",
                              "type: kAdam weight_decay: 0.1 adam_conf { beta1: 0.5 beta2: 0.5 } "
                              "learning_rate { "
                              "type: kInverseT inverset_conf { final_lr: 2 } }",
                              "type: kAdamMax adammax_conf { beta1: 0.5 } learning_rate { type: "
                              "kFixedStep fixedstep_conf { step: [0, 1] step_lr: [0.1, 0.2] } }"}) {
    explorer.Explore(Replaced(plain, "RULE", updater));
  }
  for (const char* activation : {"SIGMOID", "STANH"})
    explorer.Explore(Replaced(ReadFile("rare_images.conf"), "TANH", activation));

  for (const char* name : {"rbm1", "rbm2", "char_gru"}) Train(name);
  explorer.Explore(Replaced(ReadFile("char_sample.conf"), "type: kCharRNNOutput",
                            "type: kCharRNNOutput store_conf { path: 'sampled' }"));
  for (const char* name : {"autoencoder", "rbm2", "mlp", "char_gru", "lenet", "cifar", "alexnet"}) {
    JobProto job;
    io::ParsePrototxt(ReadFile(fmt::format("{}.conf", name)), name, job);
    job.set_train_steps(2);
    job.mutable_cluster()->set_workspace("brief");
    explorer.Explore(io::PrintPrototxt(job));
  }
  EXPECT_EQ(explorer.unseen(), std::set<std::string>());
}

}  // namespace
}  // namespace singa::test
