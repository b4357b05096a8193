#pragma once

#include "predict/ports.h"
#include "predict/table/row_reader.h"

namespace singa {

/// Reads a table that lists pictures, for a model that also reads its other columns, or in order to
/// keep some of those. `input` is the model's. Throws InputError.
void ReadPictureRows(const io::Path& file, std::span<const std::string> keep,
                     const LayerProto& input, const Ports& ports, const RowReader& rows,
                     const SampleReader::Options& options, const OnPortValues& on_batch);

}  // namespace singa
