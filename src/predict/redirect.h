#pragma once

#include "io/file.h"
#include "singa/job.pb.h"

namespace singa {

/// Points a model's input layer at other data, of its own kind or of any that can stand for that:
/// IDX files, kvfiles, arrays and images. An empty `encoding` means UTF-8. Throws InputError.
void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels,
              const std::string& encoding);

/// The type of input that reads it, as its content shows, with any backend. kUserInput if nothing
/// shows.
struct DataKind {
  LayerType type = kUserInput;
  std::string backend = {};
};
DataKind KindOfData(const io::Path& data);

}  // namespace singa
