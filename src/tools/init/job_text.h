#pragma once

// Printing the parts of a job as people would write them.

#include <string>

#include "singa/job.pb.h"
#include "singa/tools/init.h"

namespace singa::init {

/// Returns "field { ... }" and a newline, with as many fields to a line as fit.
std::string Print(const char* field, const google::protobuf::Message& message,
                  const std::string& indent);
/// The same for a layer or block.
std::string PrintLayer(const char* field, LayerProto layer, const std::string& indent);
/// Returns how a job names that model: by an absolute path, or with the hub's commit.
std::string PathToWrite(const std::filesystem::path& model);
/// Returns the line that names the job.
std::string PrintName(const InitOptions& options);

}  // namespace singa::init
