#include "data/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/random.h"
#include "data/augment.h"
#include "data/hold_out.h"
#include "data/open_input.h"
#include "data/statistic.h"
#include "io/prototxt.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

std::string KeyOf(const LayerProto& input) {
  if (input.type() == kImageInput || input.type() == kTableInput || input.type() == kArrayInput)
    return io::PrintPrototxt(input);  // Its binary form logs an error for a name that is not UTF-8.
  const StoreProto& store = input.store_conf();
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}", static_cast<int>(input.type()), store.path(),
                     store.label_path(), store.has_label(),
                     store.has_backend() ? store.backend() : "", store.separator(),
                     input.type() == kRandomInput
                         ? input.random_conf().SerializeAsString() + store.SerializeAsString()
                         : "");
}

bool IsAugmentable(const LayerProto& input) {
  const LayerType type = input.type();
  return type == kImageInput || type == kIdxInput || type == kRecordInput || type == kArrayInput;
}

/// Tells the inputs of one job apart.
std::string IdentityOf(const LayerProto& input) {
  return fmt::format("{}@{}-{}", input.name(), fmt::join(input.include(), ","),
                     fmt::join(input.exclude(), ","));
}

}  // namespace

std::shared_ptr<const data::Dataset> DataCatalog::Open(const LayerProto& input, Purpose purpose,
                                                       uint64_t seed) {
  const std::scoped_lock lock(mutex_);
  const auto provided = provided_.find(IdentityOf(input));
  if (provided == provided_.end() && input.type() == kTextInput) return OpenText(input, purpose);
  std::shared_ptr<const data::Dataset> dataset =
      provided != provided_.end() ? provided->second : OpenWhole(input, seed);
  const data::HoldOut hold_out{input.store_conf().validation_fraction(), seed};
  const bool splits =
      hold_out.fraction > 0 && purpose != Purpose::kWhole && input.type() != kRandomInput;
  const bool augments =
      input.has_augment_conf() && purpose == Purpose::kTraining && IsAugmentable(input);
  const StoreProto fit = WithFit(input).store_conf();
  const bool scales = !fit.target_scale().empty() && input.type() != kTableInput;
  if (!splits && !augments && !scales) return dataset;

  auto& part =
      parts_[fmt::format("{} {} {}", static_cast<int>(purpose), seed, io::PrintPrototxt(input))];
  if (part != nullptr) return part;
  const Shape shape = SampleShape(input, dataset.get());
  if (splits) dataset = data::PartOf(dataset, hold_out, purpose == Purpose::kValidation);
  if (scales) dataset = data::WithScaledTargets(dataset, fit);
  if (augments)
    dataset = data::Augmented(dataset, input.augment_conf(), shape,
                              RandomKey(seed, "augment", input.name()));
  return part = dataset;
}

std::shared_ptr<const data::Dataset> DataCatalog::OpenWhole(const LayerProto& input,
                                                            uint64_t seed) {
  auto& dataset = datasets_[KeyOf(input)];
  if (dataset != nullptr) return dataset;
  LayerProto fit = WithFit(input);
  StoreProto& store = *fit.mutable_store_conf();
  dataset = OpenInput(fit, seed);
  const std::vector<std::string>& names = dataset->info().labels.class_names;
  if (store.class_name().empty()) store.mutable_class_name()->Add(names.begin(), names.end());
  fits_.push_back(std::make_shared<const LayerProto>(std::move(fit)));
  return dataset;
}

/// From the first input of its name, or else of its type. Training's are opened first.
LayerProto DataCatalog::WithFit(LayerProto input) const {
  const auto alike = [&](const auto& fit) { return fit->type() == input.type(); };
  auto found =
      std::ranges::find_if(fits_, [&](const auto& fit) { return fit->name() == input.name(); });
  const bool trains = input.include().empty() ? std::ranges::count(input.exclude(), kTrain) == 0
                                              : std::ranges::count(input.include(), kTrain) > 0;
  if (found == fits_.end() && !trains) found = std::ranges::find_if(fits_, alike);
  if (found == fits_.end()) return input;
  const LayerProto& fit = **found;
  StoreProto& store = *input.mutable_store_conf();
  if (store.class_name().empty()) *store.mutable_class_name() = fit.store_conf().class_name();
  if (store.target_scale().empty()) *store.mutable_target_scale() = fit.store_conf().target_scale();
  if (input.type() == kImageInput && store.shape().empty())
    *store.mutable_shape() = fit.store_conf().shape();
  if (input.type() == kImageInput && fit.has_image_conf()) {
    ImageProto conf = fit.image_conf();
    conf.MergeFrom(input.image_conf());
    *input.mutable_image_conf() = std::move(conf);
  }
  if (input.type() != kTableInput || fit.type() != kTableInput) return input;
  TableProto& table = *input.mutable_table_conf();
  const TableProto& fitted = fit.table_conf();
  if (table.target().empty()) *table.mutable_target() = fitted.target();
  if (!std::ranges::equal(table.target(), fitted.target())) return input;
  if (table.feature().empty()) *table.mutable_feature() = fitted.feature();
  if (table.target_scale().empty()) *table.mutable_target_scale() = fitted.target_scale();
  return input;
}

LayerProto DataCatalog::Fitted(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  return WithFit(input);
}

void DataCatalog::InheritFit(const LayerProto& input) {
  const std::scoped_lock lock(mutex_);
  fits_.push_back(std::make_shared<const LayerProto>(input));
}

std::shared_ptr<const data::Dataset> DataCatalog::OpenText(const LayerProto& input,
                                                           Purpose purpose) {
  const TextProto& conf = input.text_conf();
  const StoreProto& store = input.store_conf();
  const bool training = purpose == Purpose::kTraining;
  auto& corpus =
      corpora_[fmt::format("{}\n{}\n{}", input.name(), store.path(), conf.SerializeAsString())];
  if (corpus == nullptr) {
    RequireFile("store_conf.path", store.path());
    corpus = data::ReadCorpus(store.path(), conf, FindVocabulary(input, !training));
    vocabularies_.emplace_back(input.name(), corpus->vocabulary);
  }
  const int64_t size = std::ssize(corpus->tokens);
  const int64_t split =
      size - std::llround(store.validation_fraction() * static_cast<double>(size));
  const bool held_out = purpose == Purpose::kValidation && store.validation_fraction() > 0;
  return data::CutWindows(corpus,
                          {.length = conf.length(),
                           .begin = held_out ? split : 0,
                           .end = training ? split : size,
                           .training = training,
                           .streams = training && conf.contiguous() ? store.batchsize(0) : 0});
}

std::shared_ptr<const data::Vocabulary> DataCatalog::FindVocabulary(const LayerProto& input,
                                                                    bool any_name) const {
  std::shared_ptr<const data::Vocabulary> found = data::WrittenVocabulary(input.text_conf());
  for (const bool other_name : {false, any_name}) {
    for (const auto& [name, known] : vocabularies_) {
      if (!found && (other_name || name == input.name()) &&
          known->unit() == data::UnitOf(input.text_conf()))
        found = known;
    }
  }
  return found;
}

std::shared_ptr<const data::Vocabulary> DataCatalog::VocabularyOf(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  return FindVocabulary(input, true);
}

void DataCatalog::InheritVocabulary(const LayerProto& input) {
  const std::scoped_lock lock(mutex_);
  if (auto written = data::WrittenVocabulary(input.text_conf())) {
    vocabularies_.emplace(vocabularies_.begin(), input.name(), std::move(written));
  }
}

io::RowWriter& DataCatalog::Writer(const io::Path& path, io::RowWriter::Format format) {
  const std::scoped_lock lock(mutex_);
  return writers_.try_emplace(path, path, format).first->second;
}

std::shared_ptr<const data::Dataset> DataCatalog::Find(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = provided_.find(IdentityOf(input)); found != provided_.end())
    return found->second;
  const auto found = datasets_.find(KeyOf(input));
  return found == datasets_.end() ? nullptr : found->second;
}

void DataCatalog::Provide(const LayerProto& input, std::shared_ptr<const data::Dataset> dataset) {
  const std::scoped_lock lock(mutex_);
  provided_[IdentityOf(input)] = std::move(dataset);
}

std::vector<float> DataCatalog::Statistic(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (!statistics_.contains(path)) {
    RequireFile("", path);

    statistics_.emplace(path, data::ReadStatistic(path));
  }
  return statistics_.at(path);
}

void DataCatalog::ProvideStatistic(const std::string& path, std::vector<float> values) {
  const std::scoped_lock lock(mutex_);
  statistics_[path] = std::move(values);
}

std::shared_ptr<DataCatalog> DataCatalog::WithStatisticsOnly() const {
  const std::scoped_lock lock(mutex_);
  auto other = std::make_shared<DataCatalog>();
  other->statistics_ = statistics_;
  return other;
}

}  // namespace singa
