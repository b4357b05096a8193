#include "tools/init/job_text.h"

#include <sstream>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/hub/name.h"
#include "io/prototxt/prototxt.h"
#include "weights/model_file.h"

namespace singa::init {
namespace {

/// Its fields, as many to a line as fit. One that is too long for any is broken between its own.
std::string Wrapped(const google::protobuf::Message& message, const std::string& indent,
                    size_t column) {
  constexpr size_t kWidth = 96;
  std::vector<std::vector<std::string>> fields;
  std::istringstream lines(io::PrintPrototxt(message));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(' ') && line != "}") fields.emplace_back();
    fields.back().push_back(" " + std::string(io::Trimmed(line)));
  }
  std::string text;
  const auto make_room = [&](size_t size, const std::string& margin) {
    if (column + size <= kWidth || text.empty()) return;
    text += "\n" + margin;
    column = margin.size();
  };
  for (const std::vector<std::string>& field : fields) {
    size_t size = 0;
    for (const std::string& part : field) size += part.size();
    make_room(size, indent);
    const std::string inner(column + field.front().size(), ' ');
    for (size_t i = 0; i < field.size(); ++i) {
      if (i > 1 && field[i] != " }") make_room(field[i].size(), inner);
      text += field[i];
      column += field[i].size();
    }
  }
  return text;
}

}  // namespace

std::string Print(const char* field, const google::protobuf::Message& message,
                  const std::string& indent) {
  const std::string opening = indent + field + " {";
  return opening + Wrapped(message, std::string(opening.size(), ' '), opening.size()) + " }\n";
}

std::string PrintLayer(const char* field, LayerProto layer, const std::string& indent) {
  if (layer.layer().empty()) return Print(field, layer, indent);
  std::string inner;
  for (const LayerProto& each : layer.layer()) inner += PrintLayer("layer", each, indent + "  ");
  for (const LayerProto& each : layer.shortcut())
    inner += PrintLayer("shortcut", each, indent + "  ");
  layer.clear_layer();
  layer.clear_shortcut();
  return fmt::format("{0}{1} {{\n{0} {2}\n{3}{0}}}\n", indent, field,
                     Wrapped(layer, indent + " ", indent.size()), inner);
}

std::string PathToWrite(const std::filesystem::path& model) {
  const io::Path path = ModelPathIn(model);
  return io::IsHubName(path.native()) ? path : std::filesystem::absolute(path).lexically_normal();
}

std::string PrintName(const InitOptions& options) {
  JobProto job;
  const io::Path data = std::filesystem::absolute(options.data).lexically_normal();
  job.set_name(!options.name.empty()
                   ? options.name
                   : (data.has_filename() ? data : data.parent_path()).stem().string());
  return io::PrintPrototxt(job);
}

}  // namespace singa::init
