// "path=value": a path is field names joined by dots. A layer is picked by its name, optionally
// with @train, @val or @test, and an item of any other list by its number.

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "config/reading.h"
#include "core/check.h"
#include "core/text.h"
#include "io/prototxt/user_conf.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

/// Cuts `path` at its first dot or bracket, and returns the part before.
std::string TakeWord(std::string_view& path) {
  const std::string word(path.substr(0, path.find_first_of(".[]")));
  path.remove_prefix(std::min(path.size(), path.find_first_not_of(".[]", word.size())));
  return word;
}

/// If `path` starts with this layer's name, and its phase if it gives one, the rest of it.
std::optional<std::string_view> AfterName(std::string_view path, const LayerProto& layer) {
  if (!path.starts_with(layer.name())) return std::nullopt;
  path.remove_prefix(layer.name().size());
  if (path.starts_with('.')) return path.substr(1);
  if (!path.starts_with('@')) return std::nullopt;
  const std::string word = TakeWord(path);
  for (const auto& [name, phase] :
       {std::pair("@train", kTrain), {"@val", kVal}, {"@test", kTest}}) {
    if (word == name && InPhase(layer, phase)) return path;
  }
  return std::nullopt;
}

class Override {
 public:
  Override(std::string value, std::string where, io::SourceMap& places)
      : value_(std::move(value)), where_(std::move(where)), places_(places) {}

  /// `at` is the place of `message` in the job, and `path` leads on from there.
  void Apply(pb::Message& message, const std::string& at, std::string_view path) {
    if (auto* job = dynamic_cast<JobProto*>(&message);
        job != nullptr && path.starts_with("layer.")) {
      Apply(*job->mutable_neuralnet(), "neuralnet", path);
      return;
    }
    if (auto* conf = dynamic_cast<UserConfProto*>(&message)) {
      AssignOption(*conf, std::string(path));
      places_.Set(JoinPath(at, path), where_);
      return;
    }
    auto* const block = dynamic_cast<LayerProto*>(&message);
    const std::string_view whole = path;
    const std::string word = TakeWord(path);
    if (block != nullptr && !path.empty() &&
        (block->layer_size() > 0 || block->shortcut_size() > 0) &&
        LayerProto::descriptor()->FindFieldByName(word) == nullptr) {
      ApplyToLayers(message, at, whole);
      return;
    }
    const Field& field = io::FindField(*message.GetDescriptor(), word);
    const pb::Reflection& reflection = *message.GetReflection();
    if (path.empty()) {
      Assign(message, field);
      ForgetUserType(message, field);
      places_.Set(JoinPath(at, field.name()), where_);
    } else if (field.message_type() == LayerProto::descriptor()) {
      ApplyToLayers(message, at, path);
    } else if (field.message_type() == nullptr) {
      Fail("{} has no fields of its own; set it as a whole", word);
    } else if (field.is_repeated()) {
      const int index = TakeIndex(message, field, path);
      Apply(*reflection.MutableRepeatedMessage(&message, &field, index),
            io::FieldPath(at, field, index), path);
    } else {
      Apply(*reflection.MutableMessage(&message, &field), JoinPath(at, field.name()), path);
    }
  }

 private:
  /// Applies the rest of the path to every layer of that name, such as both inputs called "data".
  void ApplyToLayers(pb::Message& parent, const std::string& at, std::string_view path) {
    const pb::Reflection& reflection = *parent.GetReflection();
    std::vector<std::string> names;
    bool found = false;
    for (const char* list : {"layer", "shortcut"}) {
      const Field* field = parent.GetDescriptor()->FindFieldByName(list);
      for (int i = 0; field != nullptr && i < reflection.FieldSize(parent, field); ++i) {
        auto& layer =
            dynamic_cast<LayerProto&>(*reflection.MutableRepeatedMessage(&parent, field, i));
        if (std::ranges::count(names, layer.name()) == 0) names.push_back(layer.name());
        if (const auto rest = AfterName(path, layer)) {
          Apply(layer, io::FieldPath(at, *field, i), *rest);
          found = true;
        }
      }
    }
    if (found) return;
    const std::string name = TakeWord(path);
    Require(!path.empty(), "name a field of the layer too, as in layer.{}.frozen=true", name);
    Require(name.find_first_not_of("0123456789") != std::string::npos,
            "the copies of a block are set together; leave out the \".{}\"", name);
    const std::string plain = name.substr(0, name.find('@'));
    Require(std::ranges::count(names, plain) == 0,
            "no layer \"{}\" is in that phase; a phase is @train, @val or @test", plain);
    Fail("there is no layer \"{}\"; {}", name, Suggest(name, names));
  }

  /// Adds empty items as far as needed, so that param.1 can be set on a layer that wrote none.
  static int TakeIndex(pb::Message& message, const Field& field, std::string_view& path) {
    constexpr int kMaxIndex = 63;
    const std::string word = TakeWord(path);
    int index = -1;
    std::from_chars(word.data(), word.data() + word.size(), index);
    Require(index >= 0 && index <= kMaxIndex && word == std::to_string(index),
            "{0} is a list; pick an item by its number, as in {0}.0", std::string(field.name()));
    const pb::Reflection& reflection = *message.GetReflection();
    while (reflection.FieldSize(message, &field) <= index) reflection.AddMessage(&message, &field);
    return index;
  }

  /// A user_type would win over the built-in type that has just been asked for.
  void ForgetUserType(pb::Message& message, const Field& field) const {
    if (field.enum_type() == nullptr || value_.empty() || value_.starts_with("kUser")) return;
    const pb::Descriptor& schema = *message.GetDescriptor();
    const Field* const rival = schema.FindFieldByName("user_" + std::string(field.name()));
    if (rival == nullptr) return;
    message.GetReflection()->ClearField(&message, rival);
    message.GetReflection()->ClearField(&message, schema.FindFieldByName("user_conf"));
  }

  /// What is not a list of values, as a path is not, is one string.
  void AssignOption(UserConfProto& conf, const std::string& name) const {
    auto& options = *conf.mutable_option();
    const auto known = std::ranges::find(options, name, &UserOptionProto::name);
    if (known != options.end()) options.erase(known);
    if (value_.empty()) return;
    const auto parse = [&](const std::string& value) {
      LayerProto holder;
      io::ParsePrototxt(fmt::format("user_conf {{ {}: {} }}", name, value), "", holder);
      Require(holder.user_conf().option_size() == 1, "set one option at a time");
      *conf.add_option() = holder.user_conf().option(0);
    };
    try {
      parse(value_.starts_with('[') ? value_ : "[" + value_ + "]");
    } catch (const InputError&) {
      parse(io::Quoted(value_));
    }
  }

  /// An empty value clears the field.
  void Assign(pb::Message& message, const Field& field) const {
    const pb::Reflection& reflection = *message.GetReflection();
    reflection.ClearField(&message, &field);
    if (value_.empty()) return;
    const bool quoted =
        value_.find_first_of("\"'") == 0 || (field.is_repeated() && value_[0] == '[');
    if (field.cpp_type() == Field::CPPTYPE_STRING && !quoted) {
      if (!field.is_repeated()) {
        reflection.SetString(&message, &field, value_);
      } else if (field.options().GetExtension(rule).path()) {  // A path may have commas.
        reflection.AddString(&message, &field, value_);
      } else {
        for (const auto& item : std::views::split(value_, ','))
          reflection.AddString(&message, &field, std::string(item.begin(), item.end()));
      }
      return;
    }
    // Protobuf would take what follows a separator for another field.
    Require(field.is_repeated() || quoted || field.message_type() != nullptr ||
                value_.find_first_of(",;:#") == std::string::npos,
            "{} takes one value", std::string(field.name()));
    const std::string text = field.is_repeated() && !quoted ? "[" + value_ + "]" : value_;
    const std::unique_ptr<pb::Message> parsed(message.New());
    io::ParsePrototxt(fmt::format("{}: {}", std::string(field.name()), text), "", *parsed);
    message.MergeFrom(*parsed);
  }

  std::string value_, where_;
  io::SourceMap& places_;
};

}  // namespace

bool Picks(const std::string& selector, const LayerProto& layer) {
  return AfterName(selector + ".", layer) == "";
}

void ApplyOverride(const std::string& assignment, JobProto& job, io::SourceMap& places) {
  const std::string where = "--set " + assignment;
  const size_t equals = assignment.find('=');
  try {
    Require(equals != std::string::npos, "write FIELD=VALUE, as in updater.momentum=0.9");
    Override(assignment.substr(equals + 1), where, places)
        .Apply(job, "", assignment.substr(0, equals));
  } catch (const InputError& error) {
    Fail("{}: {}", where, error.what());
  }
}

}  // namespace singa
