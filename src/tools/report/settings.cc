#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>

#include "net/passes/passes.h"
#include "tools/report/sections.h"

namespace singa::report {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Fields = std::map<std::string, std::string>;  ///< By about the paths that --set takes.

void Flatten(const Message& message, const std::string& prefix, Fields& fields);

/// Layers go by their names, so that one more does not make all the later ones differ.
void FlattenItem(const Message& item, const std::string& list, const std::string& parent, int index,
                 Fields& fields) {
  const auto* const layer = dynamic_cast<const LayerProto*>(&item);
  if (layer == nullptr) {
    Flatten(item, fmt::format("{}.{}.", list, index), fields);
    return;
  }
  std::string path = (parent.starts_with("layer.") ? parent : "layer.") + layer->name();
  if (!InPhase(*layer, kTrain)) path += InPhase(*layer, kTest) ? "@test" : "@val";
  // Their order is their wiring, where they name no sources.
  fields["the order of " + list] += (index > 0 ? ", " : "") + layer->name();
  Flatten(item, path + ".", fields);
  fields.erase(path + ".name");
}

void Flatten(const Message& message, const std::string& prefix, Fields& fields) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> written;
  reflection.ListFields(message, &written);
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  for (const FieldDescriptor* field : written) {
    const std::string path = prefix + std::string(field->name());
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      if (field->message_type() == nullptr) {
        std::string value;
        printer.PrintFieldValueToString(message, field, field->is_repeated() ? i : -1, &value);
        fields[path] += (i > 0 ? ", " : "") + value;
      } else if (field->is_repeated()) {
        FlattenItem(reflection.GetRepeatedMessage(message, field, i), path, prefix, i, fields);
      } else {
        Flatten(reflection.GetMessage(message, field), path + ".", fields);
      }
    }
  }
}

}  // namespace

Html DifferingSettings(std::span<const Run> runs) {
  std::map<std::string, std::vector<std::string>> values;  // For each run. Empty where left out.
  Html head;
  for (size_t i = 0; i < runs.size(); ++i) {
    JobProto job = runs[i].job;
    NameLayers(*job.mutable_neuralnet());
    Fields fields;
    Flatten(job, "", fields);
    for (auto& [path, value] : fields)
      values.try_emplace(path, runs.size()).first->second[i] = std::move(value);
    head.Add(R"(<th style="color:{}">{}</th>)", ColourOf(i), runs[i].name);
  }
  Html rows;
  for (const auto& [path, each] : values) {
    if (std::ranges::count(each, each.front()) == std::ssize(each)) continue;
    rows.Add("<tr><th>{}</th>", path);
    for (const std::string& value : each)
      rows.Add(value.empty() ? "<td><small>left out</small>{}</td>" : "<td>{}</td>", value);
    rows.Add("</tr>\n");
  }
  return rows.empty() ? rows
                      : Html::Of(R"(<table class="settings"><tr><th>Field</th>{}</tr>{}</table>)",
                                 head, rows);
}

}  // namespace singa::report
