#pragma once

// Each function writes one format, as ExportLanguageModel describes.

#include "hub/source_model.h"
#include "models/encoders/encoder.h"
#include "singa/tools/export.h"

namespace singa::hub {

LanguageExportSummary WriteHf(const SourceModel& model, ExportDType dtype, const io::Path& folder);
/// The same for a classifier that has started from that encoder. `file` is what ReadModel returns.
LanguageExportSummary WriteClassifier(const io::TensorFile& file, const std::string& source,
                                      const models::Encoder& encoder, ExportDType dtype,
                                      const io::Path& folder);
LanguageExportSummary WritePeft(const SourceModel& model, ExportDType dtype,
                                const io::Path& folder);
LanguageExportSummary WriteGguf(const SourceModel& model, ExportDType dtype, const io::Path& path);

}  // namespace singa::hub
