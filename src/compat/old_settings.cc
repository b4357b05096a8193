#include "singa/job/old_settings.h"

#include "config/reading.h"
#include "io/text_file.h"

namespace singa::internal {

OldSettings ReadOldSettings(const std::filesystem::path& file) {
  SingaProto proto;
  const io::SourceMap places =
      io::ParsePrototxt(io::ReadText(file, kMaxJobBytes), file.string(), proto);
  OldSettings settings{proto.log_dir()};
  for (const FieldNotice& notice : ApplyRules(proto, {}))
    settings.notices.push_back(places.Locate(notice.field) + ": " + notice.message);
  return settings;
}

}  // namespace singa::internal
