#pragma once

#include "singa/job.pb.h"

namespace singa {

/// Rewrites the job of a model of format 1 so that it means in format 2 what it meant then.
void MigrateFromFormat1(JobProto& job);

}  // namespace singa
