// JSON objects, each a sample whose keys are its fields. They are held in memory without padding.

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/fields.h"
#include "data/formats/json_column.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "io/formats/delimited_text.h"
#include "io/formats/json_objects.h"
#include "io/memory/memory_rows.h"
#include "io/memory_budget.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

/// Completes the input with the keys that it leaves to the first object.
void ChooseKeys(const nlohmann::json& first, LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  for (const char* customary : {"label", "labels", "target", "y"}) {
    for (const auto& entry : first.items()) {
      if (!input.json_conf().has_label() && Lowered(entry.key()) == customary &&
          std::ranges::count(store.field(), entry.key(), &FieldProto::name) == 0)
        input.mutable_json_conf()->set_label(entry.key());
    }
  }
  if (!store.field().empty()) return;
  std::vector<std::string> keys;
  for (const auto& entry : first.items()) {
    if (entry.key() != input.json_conf().label() && !entry.value().is_string())
      keys.push_back(entry.key());
  }
  Require(!keys.empty(), "this object has no numbers to predict from");
  Require(keys.size() == 1,
          "the net could read any of {}; name one in each layer, as in srclayers: \"{}:{}\"",
          ListSome(keys), input.name(), keys.front());
  store.add_field()->set_name(keys.front());
}

class JsonDataset final : public Dataset {
 public:
  explicit JsonDataset(LayerProto& input) {
    const StoreProto& store = input.store_conf();
    info_ = {.source = store.path(),
             .shape = {1},
             .dtype = DType::kFloat32,
             .exact_shape = true,
             .only_fields = true};
    info_.labels.source = info_.source;
    const std::optional<JsonColumn> labels = ReadColumns(input);
    Require(!lines_.empty(), "{}: it has no samples", info_.source);
    info_.size = std::ssize(lines_);
    for (int i = 0; i < store.field_size(); ++i)
      info_.fields.push_back(SpecFor(store.field(i), columns_[i]));
    RequireFieldSpecs(info_.fields, info_.source);
    if (labels) TakeLabels(*labels, store);
  }

  void Read(int64_t /*index*/, std::span<std::byte> sample) const override {
    std::ranges::fill(sample, std::byte{0});
  }

  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> bytes) const override {
    const FieldSpec& spec = info_.fields[field];
    const FieldValues& values = columns_[field].values();
    const int64_t length = spec.varies ? values.lengths[index] : 0;
    const std::span<const std::byte> all = spec.integer ? std::as_bytes(std::span(values.integers))
                                                        : std::as_bytes(std::span(values.reals));
    const auto own =
        all.subspan(columns_[field].StartOf(index) * SizeOf(DTypeOf(spec)), BytesOf(spec, length));
    std::fill(std::ranges::copy(own, bytes.begin()).out, bytes.end(), std::byte{0});
    return length;
  }

  std::string Locate(int64_t index) const override {
    return fmt::format("{}:{}", info_.source, lines_[index]);
  }

 private:
  /// Returns the labels, if there are any.
  std::optional<JsonColumn> ReadColumns(LayerProto& input) {
    using Takes = JsonColumn::Takes;
    const StoreProto& store = input.store_conf();
    std::optional<JsonColumn> labels;
    const auto start = [&](const nlohmann::json& first) {
      ChooseKeys(first, input);
      for (const FieldProto& field : store.field())
        columns_.emplace_back(field.name(), field.integer() ? Takes::kIntegers : Takes::kReals,
                              info_.source);
      if (store.has_label() && input.json_conf().has_label())
        labels.emplace(input.json_conf().label(), Takes::kRealsOrNames, info_.source);
    };
    const std::string text =
        io::HasRowsInMemory(info_.source)
            ? io::JsonLinesOf(io::FindInMemory(info_.source))
            : io::ReadEncodedText(io::InputFile(info_.source), store.encoding());
    io::ForEachJsonObject(text, info_.source, [&](const nlohmann::json& object, int64_t line) {
      try {
        if (lines_.empty()) start(object);
        for (JsonColumn& column : columns_) column.Append(object);
        if (labels) labels->Append(object);
      } catch (const InputError& error) {
        Fail("{}:{}: {}", info_.source, line, error.what());
      }
      lines_.push_back(line);
    });
    return labels;
  }

  /// Returns the first row whose list has another length, or the number of rows.
  int64_t FindOtherLength(const JsonColumn& column, int64_t length) const {
    const std::vector<int64_t>& lengths = column.values().lengths;
    const auto other = std::ranges::find_if(lengths, std::bind_front(std::not_equal_to(), length));
    return other != lengths.end() ? other - lengths.begin() : info_.size;
  }

  FieldSpec SpecFor(const FieldProto& written, const JsonColumn& column) const {
    FieldSpec spec{written.name(), column.shape(), written.integer(), written.varies()};
    const int64_t due = !written.shape().empty() ? written.shape(0) : 0;
    if (spec.shape.rank() == 0) {
      Require(!spec.varies, "{}: \"{}\" is one number, and the net takes a list", Locate(0),
              spec.name);
    } else {
      const int64_t length = due > 0 ? due : column.values().lengths.front();
      const int64_t other = FindOtherLength(column, length);
      if (!written.has_varies()) spec.varies = other < info_.size;
      if (spec.varies && !written.unpadded()) spec.shape[0] = std::max(spec.shape[0], due);
      if (!spec.varies && other < info_.size) {
        Fail(
            "{}: \"{}\" has {} values, and the net takes {}; for lists of any length, train with "
            "field {{ name: \"{}\" varies: true }} in store_conf",
            Locate(other), spec.name, column.values().lengths[other], length, spec.name);
      }
    }
    spec.shape = WithFeatures(spec);
    return spec;
  }

  void TakeLabels(const JsonColumn& column, const StoreProto& store) {
    Labels& labels = info_.labels;
    std::vector<float> values = column.values().reals;
    const auto is_number = [](const std::string& name) {
      return io::ParseNumber(name).has_value();
    };
    if (std::ranges::all_of(column.names(), is_number) &&
        std::ranges::none_of(store.class_name(), is_number)) {
      for (const std::string& name : column.names())
        values.push_back(static_cast<float>(io::ParseNumber(name).value_or(0)));
    } else if (!column.names().empty()) {
      const std::vector<std::string_view> names(column.names().begin(), column.names().end());
      labels = LabelsByName(names, store, [&](int64_t place) {
        int64_t row = 0;
        while (column.StartOf(row + 1) <= place) ++row;
        return Locate(row);
      });
      NoteLookalikes(labels.class_names, info_.source, info_.notices);
      values = std::move(labels.values);
    }
    labels.shape = column.shape();
    for (size_t i = 0; i < columns_.size() && labels.shape.rank() == 1; ++i) {
      if (!info_.fields[i].varies || columns_[i].values().lengths != column.values().lengths)
        continue;
      labels.positions_of = columns_[i].key();
      labels.shape[0] = info_.fields[i].shape[0];
    }
    if (!labels.padded() && labels.shape.rank() > 0) RequireOneLength(column);
    const int64_t width = labels.shape.elements();
    io::RequireMemory(info_.source, info_.size * width * sizeof(float));
    labels.values.assign(info_.size * width, Labels::kPadding);
    for (int64_t row = 0; row < info_.size; ++row) {
      std::copy(values.begin() + column.StartOf(row), values.begin() + column.StartOf(row + 1),
                labels.values.begin() + row * width);
    }
  }

  /// Names the first row that fits neither way of reading a list of labels.
  void RequireOneLength(const JsonColumn& labels) const {
    const std::vector<int64_t>& lengths = labels.values().lengths;
    int64_t row = FindOtherLength(labels, lengths.front());
    if (row == info_.size) return;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (info_.fields[i].varies)
        row = std::max<int64_t>(
            row,
            std::ranges::mismatch(lengths, columns_[i].values().lengths).in1 - lengths.begin());
    }
    Fail(
        "{}: \"{}\" has {} values; it needs as many in every sample, or one for each position of a "
        "field",
        Locate(row), labels.key(), lengths[row]);
  }

  std::vector<JsonColumn> columns_;  // Those of the fields.
  std::vector<int64_t> lines_;
};

std::shared_ptr<Dataset> OpenJsonInput(LayerProto& input) {
  RequireFile("store_conf.path", input.store_conf().path());
  return std::make_shared<JsonDataset>(input);
}

}  // namespace

DataFormat JsonFormat() {
  return {.type = kJsonInput,
          .content = Content::kFields,
          .open = OpenJsonInput,
          .label_hint = [](const LayerProto&) -> std::string {
            return "name their key in json_conf.label";
          },
          .keeps_format = true,
          .depends_on_layer = true};
}

}  // namespace singa::data
