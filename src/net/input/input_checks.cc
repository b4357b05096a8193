// What an input's data must be for the layers that read it. It is checked before the first step.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "data/fields.h"
#include "data/format.h"
#include "net/input/input_layer.h"
#include "ops/kernels/entry.h"

namespace singa {
namespace {

bool IsWholeUpTo(double value, int64_t most) {
  return value >= 0 && value <= static_cast<double>(most) && value == std::floor(value);
}

template <typename Value>
void RequireWholeNumbersIn(std::span<const std::byte> bytes, const std::string& field,
                           const InputField::Demands::WholeNumbers& range) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Value)) {
    Value value = 0;
    std::memcpy(&value, &bytes[at], sizeof(value));
    const auto real = static_cast<double>(value);
    if (real == range.ignored || IsWholeUpTo(real, range.most)) continue;
    Fail("\"{}\" has the {} {}, which must be a whole number from 0 to {}", field, range.noun,
         value, range.most);
  }
}

bool HasDataset(const InputField& field) {
  return dynamic_cast<const InputLayer&>(field.input()).dataset() != nullptr;
}

const data::Dataset& DatasetOf(const InputField& field) {
  return *dynamic_cast<const InputLayer&>(field.input()).dataset();
}

}  // namespace

bool InputField::has_demands() const {
  return !demands_.ranges.empty() || !demands_.fixes_length.empty() ||
         !demands_.same_lengths.empty() || (demands_.unpadded && HasDataset(*this));
}

void InputField::RequireSample(std::span<const std::byte> values, int64_t length,
                               const std::function<int64_t(const InputField&)>& length_of) const {
  for (const Demands::WholeNumbers& range : demands_.ranges) {
    spec_.integer ? RequireWholeNumbersIn<int64_t>(values, spec_.name, range)
                  : RequireWholeNumbersIn<float>(values, spec_.name, range);
  }
  Require(
      demands_.fixes_length.empty() || length <= fitted_length_,
      "\"{0}\" has {1} positions, and layer \"{2}\" works only on the {3} that it has in training; "
      "shorten it, or train with field {{ name: \"{0}\" shape: {1} varies: true }} in store_conf",
      spec_.name, length, demands_.fixes_length, fitted_length_);
  Require(
      !demands_.unpadded || !HasDataset(*this) || length == spec_.shape[0],
      "\"{}\" has {} positions and another row has {}, but the net must not see padding; give all "
      "rows one length, with a mask if the net takes one",
      spec_.name, length, spec_.shape[0]);
  for (const InputField* other : demands_.same_lengths) {
    const int64_t due = length_of(*other);
    Require(
        length == due,
        "\"{}\" has {} positions and \"{}\" has {}, but the net joins them position by position",
        spec_.name, length, other->spec_.name, due);
  }
}

void InputLayer::RequireDemandsOnFields() const {
  std::vector<std::byte> values;
  std::vector<std::byte> others;
  for (const InputField& field : fields_) {
    values.resize(data::BytesOf(field.spec()));
    for (int64_t row = 0; dataset_ && field.has_demands() && row < dataset_->info().size; ++row) {
      const int64_t length = dataset_->ReadField(row, field.number(), values);
      try {
        field.RequireSample(std::span(values).first(data::BytesOf(field.spec(), length)), length,
                            [&](const InputField& other) {
                              others.resize(data::BytesOf(other.spec()));
                              return DatasetOf(other).ReadField(row, other.number(), others);
                            });
      } catch (const InputError& error) {
        Fail("{}: {}", dataset_->Locate(row), error.what());
      }
    }
  }
}

void InputLayer::RequireClasses(size_t output, int64_t classes, float ignored) {
  if (InputField* field = FieldAt(output)) {
    Require(
        !field->spec().varies,
        "it would take the padding of \"{}\" for classes; name that key in json_conf.label instead",
        field->name());
    field->demands().ranges.push_back({classes - 1, "class", ignored});
    return;
  }
  const data::Labels& labels = dataset_->info().labels;
  Require(!data::IsTable(ToProto()) || !labels.class_names.empty(),
          "the target of \"{}\" is a real number; to take its values for classes, list it under "
          "table_conf.categorical, or else use a kMSELoss",
          name());
  Require(std::ssize(labels.class_names) <= classes,
          "it has {} scores, but {} has {} classes; give the layer before it num_output: {}",
          classes, labels.source, labels.class_names.size(), labels.class_names.size());
  Require(dataset_->info().tokens <= classes, "it has {} scores, but {} has a vocabulary of {}",
          classes, labels.source, dataset_->info().tokens);
  RequireClassesIn(labels.values, dataset_.get(), classes, ignored);
  class_rules_.emplace_back(classes, ignored);
}

void InputLayer::RequireClassesIn(std::span<const float> labels, const data::Dataset* source,
                                  int64_t classes, float ignored) const {
  const bool padded = source != nullptr && source->info().labels.padded();
  const auto bad = std::ranges::find_if(labels, [&](float label) {
    return label != ignored && (!padded || label != data::Labels::kPadding) &&
           !IsWholeUpTo(label, classes - 1);
  });
  if (bad == labels.end()) return;
  const int64_t row = (bad - labels.begin()) / shape(kLabels).Sample().elements();
  Fail("{} has the label {}, but with {} scores a label is a whole number from 0 to {}",
       source != nullptr ? source->Locate(row) : fmt::format("the batch: row {}", row + 1), *bad,
       classes, classes - 1);
}

void InputLayer::RequireWholeNumbers(size_t output, int64_t most, std::string_view noun) {
  InputField* const field = FieldAt(output);
  // On a GPU nothing else would find an id that has been rounded.
  if (field == nullptr || !field->spec().integer) most = std::min(most, ops::kExactFloats - 1);
  if (field != nullptr) field->demands().ranges.push_back({most, std::string(noun)});
  if (dataset_ == nullptr || (output > 0 && !IsLabels(output))) return;
  const data::Dataset::Info& info = dataset_->info();
  const auto require = [&](float value, const std::string& source, int64_t row) {
    Require(IsWholeUpTo(value, most),
            "{}: row {} has the {} {}, which must be a whole number from 0 to {}{}", source,
            row + 1, noun, value, most,
            most + 1 == ops::kExactFloats
                ? "; read larger ones from a field, as in srclayers: \"data:x\""
                : "");
  };
  if (output == kLabels) {
    const int64_t width = info.labels.shape.elements();
    for (int64_t i = 0; i < std::ssize(info.labels.values); ++i)
      require(info.labels.values[i], info.labels.source, i / width);
    return;
  }
  if (info.lazy || info.tokens > 0 || data::IsRandom(ToProto())) return;
  const std::vector<float> mean = mean_.ToVector();
  const std::vector<float> deviation = deviation_.ToVector();
  for (int64_t row = 0; row < info.size; ++row) {
    const std::vector<float> sample = data::ReadFloats(*dataset_, row);
    for (size_t i = 0; i < sample.size(); ++i)
      require((sample[i] - mean[i]) / deviation[i], info.source, row);
  }
}

void RequireWholeNumbersFrom(const Layer& layer, size_t source, int64_t most,
                             std::string_view noun) {
  if (auto* input = dynamic_cast<InputLayer*>(layer.srclayers()[source]))
    input->RequireWholeNumbers(layer.state().source_outputs[source], most, noun);
}

}  // namespace singa
