#include "predict/port_reader.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/open_input.h"
#include "predict/redirect.h"

namespace singa {
namespace {

using Datasets = std::map<size_t, SampleReader::Opened>;  // By the place of their input layer.

/// Opens a file for only those ports that are of this input layer.
SampleReader::Opened OpenFor(const NeuralNet& net, size_t layer, const Ports& ports,
                             const io::Path& file, const SampleReader::Options& options) {
  const Layer& own = *net.layers()[layer];
  const auto is_read = [&](const std::string& field) {
    return std::ranges::any_of(ports.inputs, [&](const InputPort& port) {
      return port.layer == layer && (port.field != nullptr ? port.field->spec().name : "") == field;
    });
  };
  LayerProto input = own.ToProto();
  Redirect(input, file, {}, options.encoding);
  StoreProto& store = *input.mutable_store_conf();
  store.clear_field();
  for (const FieldProto& field : own.ToProto().store_conf().field()) {
    if (is_read(field.name())) *store.add_field() = field;
  }
  SampleReader::Opened opened;
  if (is_read("")) {
    opened = SampleReader(own.ToProto(), own.shape().Sample(), options).Open(input);
  } else {
    store.set_has_label(false);
    store.set_has_samples(false);
    opened.dataset = OpenInput(input);
  }
  data::FitFields(opened.dataset->info().fields, opened.dataset->info().source, store);
  return opened;
}

}  // namespace

void AppendRow(const InputPort& port, const SampleReader::Opened& opened, int64_t row,
               FieldValues& values) {
  if (port.field == nullptr) {
    opened.Append(row, values.reals);
    return;
  }
  const std::vector<FieldSpec>& fields = opened.dataset->info().fields;
  const auto spec = std::ranges::find(fields, port.field->spec().name, &FieldSpec::name);
  const auto append = [&](auto& all) {
    const size_t first = all.size();
    all.resize(first + spec->shape.elements());
    const int64_t length = opened.dataset->ReadField(
        row, spec - fields.begin(), std::as_writable_bytes(std::span(all).subspan(first)));
    all.resize(first + data::BytesOf(*spec, length) / sizeof(all[0]));
    if (spec->varies) values.lengths.push_back(length);
  };
  spec->integer ? append(values.integers) : append(values.reals);
}

void ReadPorts(const NeuralNet& net, const Ports& ports,
               const std::map<std::string, io::Path>& files, const SampleReader::Options& options,
               const OnPortValues& on_batch) {
  std::vector<std::string> names;
  Datasets datasets;
  int64_t row_values = 0;
  for (const InputPort& port : ports.inputs) {
    row_values += port.spec.shape.elements();
    if (datasets.try_emplace(port.layer).second) names.push_back(net.layers()[port.layer]->name());
  }
  for (const auto& entry : files) {
    Require(std::ranges::count(names, entry.first) > 0, "its output depends on no input \"{}\"; {}",
            entry.first, Suggest(entry.first, names));
  }
  for (auto& [layer, opened] : datasets) {
    const auto file = files.find(net.layers()[layer]->name());
    Require(file != files.end(),
            "it needs a file for each of its inputs {}, and has none for \"{}\"", ListSome(names),
            net.layers()[layer]->name());
    opened = OpenFor(net, layer, ports, file->second, options);
    const data::Dataset::Info& info = opened.dataset->info();
    const data::Dataset::Info& first = datasets.begin()->second.dataset->info();
    Require(info.size == first.size, "{} has {} samples, but {} has {}; they are read row for row",
            info.source, info.size, first.source, first.size);
  }
  const int64_t size = datasets.begin()->second.dataset->info().size;
  const int64_t batch_size = SampleReader::BatchSizeFor(std::max(row_values, options.results));
  // A first pass checks the fields of all rows, so that a bad file gives no result.
  for (const bool checks : {true, false}) {
    for (int64_t first = 0; first < size; first += batch_size) {
      std::vector<FieldValues> values(ports.inputs.size());
      std::vector<const FieldValues*> columns;
      const int64_t end = std::min(size, first + batch_size);
      for (const InputPort& port : ports.inputs) {
        FieldValues& own = values[columns.size()];
        for (int64_t row = first; row < end && (!checks || port.field != nullptr); ++row)
          AppendRow(port, datasets.at(port.layer), row, own);
        columns.push_back(&own);
      }
      if (checks) {
        ports.RequireDemands(columns, [&](size_t port, int64_t row) {
          return datasets.at(ports.inputs[port].layer).dataset->Locate(first + row);
        });
        continue;
      }
      std::vector<Prediction> batch;
      for (int64_t row = first; row < end; ++row)
        batch.push_back({files.at(names.front()).string(), row + 1});
      on_batch(columns, batch);
    }
  }
}

}  // namespace singa
