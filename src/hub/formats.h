#pragma once

// Each function writes one format, as ExportLanguageModel describes.

#include "hub/source_model.h"
#include "singa/tools/export.h"

namespace singa::hub {

LanguageExportSummary WriteHf(const SourceModel& model, ExportDType dtype, const io::Path& folder);
LanguageExportSummary WritePeft(const SourceModel& model, ExportDType dtype,
                                const io::Path& folder);
LanguageExportSummary WriteGguf(const SourceModel& model, ExportDType dtype, const io::Path& path);

}  // namespace singa::hub
