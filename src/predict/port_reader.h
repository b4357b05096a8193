#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "io/file.h"
#include "predict/ports.h"
#include "predict/sample_reader.h"

namespace singa {

/// Reads a file for each of a net's input layers, by its name, row for row. Calls `on_batch` with
/// some rows of each input port, and a Prediction without values for each row. Throws InputError.
void ReadPorts(const NeuralNet& net, const Ports& ports,
               const std::map<std::string, io::Path>& files, const SampleReader::Options& options,
               const OnPortValues& on_batch);

/// Adds what one sample has for that port.
void AppendRow(const InputPort& port, const SampleReader::Opened& opened, int64_t row,
               FieldValues& values);

}  // namespace singa
