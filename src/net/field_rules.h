#pragma once

#include <string>
#include <vector>

#include "io/file.h"
#include "singa/job.pb.h"

namespace singa {

struct FieldNotice {
  std::string field;
  std::string message;
};

/// Sets each `type` beside a `user_type` to what that implies.
void SettleUserTypes(google::protobuf::Message& part);

/// Enforces the schema's rules on a job or a part of one, and makes absolute the paths to read that
/// exist, trying the working directory and then the folder of `job_file`. Returns the fields that
/// have no effect. Throws FieldError.
std::vector<FieldNotice> ApplyRules(google::protobuf::Message& part, const io::Path& job_file);

/// `path` as ApplyRules leaves it.
std::string ResolvePath(const io::Path& path, const io::Path& job_folder);

/// Reads the text of a part of a job that a program has written, in which a field without an
/// effect is a mistake too. Throws InputError, which quotes the text.
void ParsePart(const std::string& text, google::protobuf::Message& part);

}  // namespace singa
