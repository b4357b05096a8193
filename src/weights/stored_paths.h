#pragma once

// A model has only the names of the files that its job read. The run folder's resolved.conf knows
// where they are.

#include "io/file.h"
#include "singa/job.pb.h"

namespace singa {

/// Cuts each path to read down to its last part, and gives output layers neutral ones.
void StripPaths(JobProto& job);

/// Reads a run folder's resolved.conf. Throws InputError.
JobProto ReadResolvedJob(const io::Path& file);

/// Puts back the paths that the run folder of the `model` file has for those names, if it is in
/// one.
void RestorePaths(JobProto& job, const io::Path& model);

}  // namespace singa
