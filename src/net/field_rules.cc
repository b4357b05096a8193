// Applies the FieldRule that job.proto gives each field.

#include "net/field_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>
#include <sstream>

#include "core/check.h"
#include "io/memory/memory_data.h"
#include "io/prototxt/prototxt.h"
#include "io/prototxt/user_conf.h"
#include "net/layer_registry.h"
#include "net/user/user_types.h"
#include "singa/rule.pb.h"

namespace singa {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

std::set<std::string> Words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

/// One value of a field. `index` is -1 unless the field is repeated.
struct Item {
  pb::Message& message;
  const Field& field;
  int index;

  const pb::Reflection& reflection() const { return *message.GetReflection(); }

  template <typename T, typename Single, typename Repeated>
  T Get(Single single, Repeated repeated) const {
    return static_cast<T>(index < 0 ? (reflection().*single)(message, &field)
                                    : (reflection().*repeated)(message, &field, index));
  }

  std::optional<double> number() const {
    using R = pb::Reflection;
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return Get<double>(&R::GetInt32, &R::GetRepeatedInt32);
      case Field::CPPTYPE_INT64:
        return Get<double>(&R::GetInt64, &R::GetRepeatedInt64);
      case Field::CPPTYPE_FLOAT:
        return Get<double>(&R::GetFloat, &R::GetRepeatedFloat);
      case Field::CPPTYPE_DOUBLE:
        return Get<double>(&R::GetDouble, &R::GetRepeatedDouble);
      default:
        return std::nullopt;
    }
  }
};

void RequireInRange(double value, const FieldRule& limits, const Field& field,
                    const std::string& path) {
  std::vector<std::string> demands;
  bool met = std::isfinite(value);
  const auto demand = [&](bool stated, bool holds, const char* relation, double bound) {
    if (!stated) return;
    demands.push_back(fmt::format("{} {}", relation, bound));
    met = met && holds;
  };
  demand(limits.has_min(), value >= limits.min(), "at least", limits.min());
  demand(limits.has_above(), value > limits.above(), "more than", limits.above());
  demand(limits.has_max(), value <= limits.max(), "at most", limits.max());
  demand(limits.has_below(), value < limits.below(), "less than", limits.below());
  if (limits.has_min() && limits.has_max() && limits.min() == limits.max()) {
    demands = {fmt::format("{} in this version", limits.min())};
  }
  if (!std::isfinite(value)) demands = {"finite"};
  RequireField(met, path, "{} is {:.7g}, and must be {}", std::string(field.name()), value,
               fmt::join(demands, " and "));
}

/// The name of the message's `type`, or else that of the message around it. Empty if the
/// type is needed and missing.
std::string TypeOf(const pb::Message& message, const std::string& outer) {
  if (const auto* layer = dynamic_cast<const LayerProto*>(&message)) {
    return IsBlock(*layer) ? TypeName(*layer) : LayerType_Name(layer->type());
  }
  const Field* type = message.GetDescriptor()->FindFieldByName("type");
  if (type == nullptr || type->enum_type() == nullptr) return outer;
  if (!type->has_default_value() && !message.GetReflection()->HasField(message, type)) return {};
  return std::string(message.GetReflection()->GetEnum(message, type)->name());
}

/// Why a written field has no effect, or nothing if it has one.
std::string WhyIdle(const pb::Message& message, const FieldRule& limits, const std::string& type) {
  if (limits.unused()) return "in this singa";
  if (limits.has_used_by() && !type.empty() && !Words(limits.used_by()).contains(type))
    return "with " + type;
  for (const std::string& name : Words(limits.yields_to())) {
    const Field& winner = io::FindField(*message.GetDescriptor(), name);
    const pb::Reflection& reflection = *message.GetReflection();
    if (winner.is_repeated()) {
      if (reflection.FieldSize(message, &winner) > 0) return "beside " + name;
    } else if (winner.type() == Field::TYPE_BOOL ? reflection.GetBool(message, &winner)
                                                 : reflection.HasField(message, &winner)) {
      return "beside " + name;
    }
  }
  return {};
}

class RuleWalker {
 public:
  explicit RuleWalker(const io::Path& job_file) : job_file_(job_file), read_{job_file} {}

  void Walk(pb::Message& message, const std::string& at, const std::string& outer_type) {
    const std::string type = TypeOf(message, outer_type);
    const pb::Reflection& reflection = *message.GetReflection();
    std::vector<const Field*> fields;
    reflection.ListFields(message, &fields);
    for (const Field* field : fields) {
      if (field->is_extension()) continue;
      const FieldRule& limits = field->options().GetExtension(rule);
      if (const std::string why = WhyIdle(message, limits, type); !why.empty()) {
        const std::string notice =
            fmt::format("{} has no effect {}", std::string(field->name()), why);
        if (said_.insert(notice).second) notices_.push_back({JoinPath(at, field->name()), notice});
        continue;
      }
      if (field->message_type() == UserConfProto::descriptor()) ResolveOptions(message, *field);
      const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
      for (int i = 0; i < count; ++i) {
        Visit({message, *field, field->is_repeated() ? i : -1}, limits,
              io::FieldPath(at, *field, i), type);
      }
    }
  }

  void RequireOutputsToSpareInputs() const {
    std::set<io::Path> taken;
    for (const auto& [field, output] : written_) {
      std::error_code ignored;
      RequireField(output.extension() != ".safetensors" && output.filename() != "metrics.jsonl" &&
                       output.filename() != "resolved.conf",
                   field, "{} is named as the files of a run are; choose another name",
                   output.string());
      RequireField(output.empty() || std::filesystem::is_other(output, ignored) ||
                       taken
                           .insert(std::filesystem::weakly_canonical(
                               std::filesystem::absolute(output, ignored), ignored))
                           .second,
                   field, "another layer also writes to {}", output.string());
      for (const io::Path& input : read_) {
        // A folder stands for one of these.
        for (const io::Path& file : {input, input / "shard.dat", input / "data.mdb"}) {
          RequireField(input.empty() || !std::filesystem::equivalent(output, file, ignored), field,
                       "this would replace {}, which the job reads", output.string());
        }
      }
    }
  }

  std::vector<FieldNotice> notices() && { return std::move(notices_); }

 private:
  void Visit(const Item& item, const FieldRule& limits, const std::string& path,
             const std::string& type) {
    const pb::Reflection& reflection = item.reflection();
    if (const std::optional<double> number = item.number()) {
      RequireInRange(*number, limits, item.field, path);
    } else if (item.field.message_type() != nullptr) {
      Walk(item.index < 0
               ? *reflection.MutableMessage(&item.message, &item.field)
               : *reflection.MutableRepeatedMessage(&item.message, &item.field, item.index),
           path, type);
    } else if (type.ends_with("Output") &&
               item.message.GetDescriptor() == StoreProto::descriptor() && limits.path()) {
      written_.emplace_back(path, reflection.GetString(item.message, &item.field));
    } else if (limits.path() && item.index < 0) {
      reflection.SetString(&item.message, &item.field,
                           Resolve(reflection.GetString(item.message, &item.field)));
    } else if (limits.path()) {
      reflection.SetRepeatedString(
          &item.message, &item.field, item.index,
          Resolve(reflection.GetRepeatedString(item.message, &item.field, item.index)));
    }
  }

  std::string Resolve(const io::Path& path) {
    return read_.emplace_back(ResolvePath(path, job_file_.parent_path()));
  }

  /// Of those that the registered class declares as paths.
  void ResolveOptions(pb::Message& message, const Field& conf_field) {
    const pb::Reflection& reflection = *message.GetReflection();
    const Field* const name = message.GetDescriptor()->FindFieldByName(
        message.GetDescriptor() == AlgProto::descriptor() ? "user_alg" : "user_type");
    const RegisteredType* const type = FindUserType(reflection.GetString(message, name));
    if (type == nullptr) return;
    const std::unique_ptr<Configurable> object =
        type->create({.memory = std::make_shared<PlainMemPool>()});
    auto& conf = dynamic_cast<UserConfProto&>(*reflection.MutableMessage(&message, &conf_field));
    for (const Option& option : object->options()) {
      for (UserOptionProto& written : *conf.mutable_option()) {
        if (written.name() != option.name || !std::holds_alternative<io::Path*>(option.value))
          continue;
        for (std::string& word : *written.mutable_value())
          word = io::Quoted(Resolve(io::Unquoted(word)));
      }
    }
  }

  io::Path job_file_;
  std::vector<io::Path> read_;
  std::vector<std::pair<std::string, io::Path>> written_;  // With their fields.
  std::set<std::string> said_;
  std::vector<FieldNotice> notices_;
};

}  // namespace

void SettleUserTypes(pb::Message& part) {
  if (auto* layer = dynamic_cast<LayerProto*>(&part)) SettleUserType(*layer);
  const auto settle = [](auto* proto, auto type) {
    if (proto != nullptr && proto->has_user_type()) proto->set_type(type);
  };
  settle(dynamic_cast<UpdaterProto*>(&part), kUserUpdater);
  settle(dynamic_cast<LRGenProto*>(&part), kUserChange);
  settle(dynamic_cast<ParamGenProto*>(&part), kUserInit);
  if (auto* alg = dynamic_cast<AlgProto*>(&part); alg != nullptr && alg->has_user_alg()) {
    alg->set_alg(kUserAlg);
  }

  const pb::Reflection& reflection = *part.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(part, &fields);
  for (const Field* field : fields) {
    if (field->message_type() == nullptr || field->is_extension()) continue;
    if (!field->is_repeated()) SettleUserTypes(*reflection.MutableMessage(&part, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(part, field); ++i) {
      SettleUserTypes(*reflection.MutableRepeatedMessage(&part, field, i));
    }
  }
}

/// A path that leads nowhere stays as it is, for whoever needs the file to complain about.
std::string ResolvePath(const io::Path& path, const io::Path& job_folder) {
  if (io::FindInMemory(path)) return path;
  for (const io::Path& candidate : {path, job_folder / path}) {
    std::error_code ignored;
    if (!path.empty() && io::Exists(candidate))
      return std::filesystem::absolute(candidate, ignored);
  }
  return path;
}

std::vector<FieldNotice> ApplyRules(pb::Message& part, const io::Path& job_file) {
  RuleWalker walker(job_file);
  walker.Walk(part, "", "");
  walker.RequireOutputsToSpareInputs();
  return std::move(walker).notices();
}

void ParsePart(const std::string& text, pb::Message& part) {
  try {
    io::ParsePrototxt(text, "", part);
    SettleUserTypes(part);
    for (const FieldNotice& notice : ApplyRules(part, {})) Fail("{}", notice.message);
  } catch (const InputError& error) {
    Fail("`{}`: {}", text, error.what());
  }
}

}  // namespace singa
