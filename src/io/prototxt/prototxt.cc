#include "io/prototxt/prototxt.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "io/prototxt/scan.h"

namespace singa::io {
namespace {

namespace pb = google::protobuf;

std::string Place(const std::string& source, int line, int column) {
  if (source.empty() || line < 0) return source;
  return fmt::format("{}:{}:{}", source, line + 1, column + 1);
}

void RecordPlaces(const pb::Message& message, const pb::TextFormat::ParseInfoTree& tree,
                  const std::string& source, const std::string& parent, SourceMap& map) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    std::string where;
    for (int i = 0; i < count; ++i) {
      const int index = field->is_repeated() ? i : -1;
      const std::string path = FieldPath(parent, *field, index);
      // The items of a [list] have one place between them.
      const auto location = tree.GetLocation(field, index);
      if (location.line >= 0) where = Place(source, location.line, location.column);
      if (!where.empty()) map.Set(path, where);
      if (const auto* nested = tree.GetTreeForNested(field, index)) {
        RecordPlaces(index < 0 ? reflection.GetMessage(message, field)
                               : reflection.GetRepeatedMessage(message, field, index),
                     *nested, source, path, map);
      }
    }
  }
}

void Restore(const LiftedBlock& block, const std::string& source, pb::Message& root,
             SourceMap& map) {
  pb::Message* message = &root;
  std::string path;
  for (const auto& [field, index] : block.trail) {
    const pb::Reflection& reflection = *message->GetReflection();
    message = field->is_repeated() ? reflection.MutableRepeatedMessage(message, field, index)
                                   : reflection.MutableMessage(message, field);
    path = FieldPath(path, *field, index);
  }
  auto& conf = dynamic_cast<UserConfProto&>(*message);
  if (conf.option().empty()) map.Set(path, Place(source, block.line, block.column));
  for (const auto& [option, line, column] : block.options) {
    Require(std::ranges::count(conf.option(), option.name(), &UserOptionProto::name) == 0,
            "{}: the option {} is in two blocks", Place(source, line, column), option.name());
    *conf.add_option() = option;
    map.Set(JoinPath(path, option.name()), Place(source, line, column));
  }
}

}  // namespace

void SourceMap::Set(const std::string& path, std::string where) {
  for (const char* separator : {".", "["}) {
    const std::string prefix = path + separator;
    auto inner = places_.lower_bound(prefix);
    while (inner != places_.end() && inner->first.starts_with(prefix)) inner = places_.erase(inner);
  }
  places_[path] = std::move(where);
}

std::string SourceMap::Locate(std::string path) const {
  if (!places_.contains(path) && places_.contains(path + "[0]")) path += "[0]";
  while (!path.empty()) {
    if (const auto found = places_.find(path); found != places_.end()) return found->second;
    const size_t cut = path.find_last_of(".[");
    path.resize(cut == std::string::npos ? 0 : cut);
  }
  return source_;
}

std::string FieldPath(std::string_view parent, const pb::FieldDescriptor& field, int index) {
  const std::string path = JoinPath(parent, field.name());
  return field.is_repeated() ? fmt::format("{}[{}]", path, index) : path;
}

SourceMap ParsePrototxt(const std::string& text, const std::string& source, pb::Message& message,
                        StrayExtensions stray) {
  const Scan scan = ScanPrototxt(text, *message.GetDescriptor(), stray);
  FirstProblem syntax;
  pb::TextFormat::ParseInfoTree tree;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&syntax);
  parser.WriteLocationsTo(&tree);
  parser.SetRecursionLimit(kMaxNesting);
  const bool parsed = parser.ParseFromString(scan.text, &message);

  // Past the first problem, each search may have lost its way.
  std::optional<Problem> problem = scan.problem;
  if (!parsed && !scan.stopped_in_block) {
    const Problem first = syntax.problem.value_or(Problem{-1, 0, "cannot parse this"});
    for (const Problem& other : {first, FindUnclosedBrace(text).value_or(first)}) {
      if (!problem ||
          std::pair(other.line, other.column) < std::pair(problem->line, problem->column)) {
        problem = other;
      }
    }
  }
  if (problem) {
    Fail("{}{}{}", Place(source, problem->line, problem->column), source.empty() ? "" : ": ",
         problem->message);
  }
  SourceMap map(source);
  RecordPlaces(message, tree, source, "", map);
  for (const LiftedBlock& block : scan.blocks) Restore(block, source, message, map);
  return map;
}

std::string PrintPrototxt(const pb::Message& message) {
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  PrintOptionsAsWritten(printer);
  printer.SetUseUtf8StringEscaping(false);  // Escaped, a path in any encoding is valid text.
  std::string text;
  printer.PrintToString(message, &text);
  return text;
}

const pb::FieldDescriptor& FindField(const pb::Descriptor& message, const std::string& name) {
  if (const pb::FieldDescriptor* field = message.FindFieldByName(name)) return *field;
  std::vector<std::string> names;
  names.reserve(message.field_count());
  for (int i = 0; i < message.field_count(); ++i) names.emplace_back(message.field(i)->name());
  Fail("there is no field \"{}\" here; {}", name, Suggest(name, names));
}

}  // namespace singa::io
