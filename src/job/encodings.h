#pragma once

#include "data/catalog.h"
#include "singa/job/job.h"

namespace singa {

/// Gives the job's text inputs the vocabularies, and its tables the fitted columns, of the last
/// checkpoint in that folder, which may be empty, or else those of its first weights. Images
/// get that checkpoint's classes.
void InheritEncodings(const Job& job, const io::Path& checkpoints, DataCatalog& catalog);

}  // namespace singa
