#include "singa/tools/type_list.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <google/protobuf/text_format.h>

#include "net/layer_registry.h"
#include "net/user/user_types.h"
#include "singa/rule.pb.h"

namespace singa {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

const FieldRule& RuleOf(const Field& field) { return field.options().GetExtension(rule); }

bool UsedBy(const Field& field, const std::string& type) {
  return (" " + RuleOf(field).used_by() + " ").find(" " + type + " ") != std::string::npos;
}

std::string TypeTextOf(const Field& field) {
  std::string noun = "whole number";
  if (field.cpp_type() == Field::CPPTYPE_BOOL) noun = "true or false";
  if (field.cpp_type() == Field::CPPTYPE_STRING) noun = RuleOf(field).path() ? "path" : "string";
  if (field.cpp_type() == Field::CPPTYPE_FLOAT || field.cpp_type() == Field::CPPTYPE_DOUBLE)
    noun = "number";
  if (field.message_type() != nullptr) noun = "layer";
  if (const pb::EnumDescriptor* choices = field.enum_type()) {
    std::vector<std::string> names(choices->value_count());
    for (int i = 0; i < choices->value_count(); ++i) names[i] = choices->value(i)->name();
    noun = fmt::format("{}", fmt::join(names, " | "));
  }
  return field.is_repeated() ? "list of " + noun + "s" : noun;
}

OptionInfo Describe(const Field& field, const std::string& prefix) {
  OptionInfo option{prefix + std::string(field.name()), TypeTextOf(field)};
  if (!field.is_repeated() && (field.has_default_value() || field.type() == Field::TYPE_BOOL)) {
    pb::TextFormat::PrintFieldValueToString(
        *pb::MessageFactory::generated_factory()->GetPrototype(field.containing_type()), &field, -1,
        &option.default_value);
  }
  return option;
}

/// The fields of `message` that the schema reserves for that type, with their blocks opened.
std::vector<OptionInfo> FieldsOf(const pb::Descriptor& message, const std::string& type) {
  constexpr int kFirstOldSpelling = 80;
  std::vector<OptionInfo> options;
  for (int i = 0; i < message.field_count(); ++i) {
    const Field& field = *message.field(i);
    const pb::Descriptor* const block = field.message_type();
    if (!UsedBy(field, type) || field.number() >= kFirstOldSpelling) continue;
    if (block == nullptr || field.is_repeated()) options.push_back(Describe(field, ""));
    if (block == nullptr || field.is_repeated() || block == UserConfProto::descriptor()) continue;
    for (int k = 0; k < block->field_count(); ++k) {
      const Field& inner = *block->field(k);
      if (RuleOf(inner).unused() || (RuleOf(inner).has_used_by() && !UsedBy(inner, type))) continue;
      options.push_back(Describe(inner, std::string(field.name()) + "."));
      if (inner.name() == "backend" && type.starts_with("kCSV"))
        options.back().default_value = "\"textfile\"";
    }
  }
  return options;
}

void AddBuiltins(Extension kind, const pb::Descriptor& message, const char* type_field,
                 std::vector<TypeInfo>& types) {
  const pb::EnumDescriptor& names = *message.FindFieldByName(type_field)->enum_type();
  for (int i = 0; i < names.value_count(); ++i) {
    const std::string name(names.value(i)->name());
    const bool offered = kind == Extension::kLayer
                             ? name == "kBlock" || LayerRegistry().Contains(name)
                             : !name.starts_with("kUser");
    if (offered) types.push_back({name, NameOf(kind), true, {}, FieldsOf(message, name)});
  }
}

TypeInfo Describe(const RegisteredType& type) {
  TypeInfo info{type.name, NameOf(type.extends), false, type.plugin};
  const std::unique_ptr<Configurable> object =
      type.create({.memory = std::make_shared<PlainMemPool>()});
  for (const Option& option : object->options()) {
    info.options.push_back({"user_conf." + option.name, singa::TypeTextOf(option),
                            option.required ? "" : ValueTextOf(option), option.help,
                            option.required});
  }
  return info;
}

}  // namespace

std::vector<TypeInfo> ListTypes() {
  std::vector<TypeInfo> types;
  const auto add = [&](Extension kind, const pb::Descriptor* message = nullptr,
                       const char* type_field = "type") {
    if (message != nullptr) AddBuiltins(kind, *message, type_field, types);
    for (const RegisteredType* type : UserTypes()) {
      if (type->extends == kind) types.push_back(Describe(*type));
    }
  };
  add(Extension::kLayer, LayerProto::descriptor());
  add(Extension::kDataSource);
  add(Extension::kUpdater, UpdaterProto::descriptor());
  add(Extension::kSchedule, LRGenProto::descriptor());
  add(Extension::kInitializer, ParamGenProto::descriptor());
  add(Extension::kWorker, AlgProto::descriptor(), "alg");
  add(Extension::kMemoryPool);
  return types;
}

}  // namespace singa
