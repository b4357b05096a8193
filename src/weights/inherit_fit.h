#pragma once

#include "data/catalog.h"
#include "singa/job/job.h"

namespace singa {

/// Gives the job's inputs what was fitted for the last checkpoint in that folder, which may be
/// empty, or else for the model that the job starts from: vocabularies, columns, class names,
/// scaling, the pixel format and the validation split. It also gives the catalog the values of
/// frozen parameters. Throws InputError where the job contradicts that model.
void InheritFit(const Job& job, const io::Path& checkpoints, DataCatalog& catalog);

}  // namespace singa
