#pragma once

#include "io/file.h"
#include "singa/job.pb.h"

namespace singa {

/// Points a model's input layer at other data, of its own kind or of any that can stand for that:
/// IDX files, kvfiles, arrays and images. An empty `encoding` means UTF-8. Throws InputError.
void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels,
              const std::string& encoding);

}  // namespace singa
