#include "data/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/random.h"
#include "data/class_names.h"
#include "data/fields.h"
#include "data/folds.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/image/augment.h"
#include "data/image/pixel_format.h"
#include "data/observer.h"
#include "data/open_input.h"
#include "data/phase.h"
#include "data/scaling.h"
#include "data/statistic.h"
#include "data/subset.h"
#include "data/table/text_table.h"
#include "data/text/overlap.h"
#include "data/text/token_rows.h"
#include "io/memory_budget.h"
#include "io/prototxt/prototxt.h"
#include "io/text_file.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

std::string KeyOf(const LayerProto& input) {
  // The binary form would log an error for a name that is not UTF-8.
  if (data::FormatIs(input, &data::DataFormat::depends_on_layer) || data::HasRowsOfText(input))
    return io::PrintPrototxt(input);
  const StoreProto& store = input.store_conf();
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}", static_cast<int>(input.type()), store.path(),
                     store.label_path(), store.has_label(),
                     store.has_backend() ? store.backend() : "", store.separator(),
                     store.encoding());
}

/// Tells the inputs of one job apart.
std::string IdentityOf(const LayerProto& input) {
  return fmt::format("{}@{}-{}", input.name(), fmt::join(input.include(), ","),
                     fmt::join(input.exclude(), ","));
}

bool Trains(const LayerProto& input) { return InPhase(input, kTrain); }

void TakeColumns(const TableProto& fitted, TableProto& table) {
  if (!table.has_embedded() && fitted.embedded()) table.set_embedded(true);
  if (table.missing().empty()) *table.mutable_missing() = fitted.missing();
  if (table.column().empty()) *table.mutable_column() = fitted.column();
  if (fitted.has_forecast()) {
    ForecastProto forecast = fitted.forecast();
    if (!table.forecast().series().empty()) forecast.clear_series();
    forecast.MergeFrom(table.forecast());
    *table.mutable_forecast() = std::move(forecast);
    if (!table.has_time()) table.set_time(fitted.time());
  }
  if (table.text().empty()) *table.mutable_text() = fitted.text();
  if (table.target().empty()) *table.mutable_target() = fitted.target();
  if (!std::ranges::equal(table.target(), fitted.target())) return;
  if (!table.has_tag_separator() && fitted.has_tag_separator())
    table.set_tag_separator(fitted.tag_separator());
  if (table.feature().empty()) *table.mutable_feature() = fitted.feature();
  if (table.target_scale().empty()) *table.mutable_target_scale() = fitted.target_scale();
}

void TakePictureSettings(const LayerProto& fit, LayerProto& input) {
  if (input.store_conf().shape().empty())
    *input.mutable_store_conf()->mutable_shape() = fit.store_conf().shape();
  if (fit.has_image_conf()) {
    ImageProto conf = fit.image_conf();
    if (!input.image_conf().target().empty()) conf.clear_target();
    conf.MergeFrom(input.image_conf());
    *input.mutable_image_conf() = std::move(conf);
  }
  if (fit.has_mask_conf()) {
    MaskProto conf = fit.mask_conf();
    if (!input.mask_conf().value().empty()) conf.clear_value();
    if (!input.mask_conf().value().empty() || !input.mask_conf().ignore().empty())
      conf.clear_ignore();
    conf.MergeFrom(input.mask_conf());
    *input.mutable_mask_conf() = std::move(conf);
  }
}

}  // namespace

std::shared_ptr<const data::Dataset> DataCatalog::Open(const LayerProto& input, Purpose purpose,
                                                       uint64_t seed) {
  const std::scoped_lock lock(mutex_);
  std::optional<io::ScopedMemoryLimit> no_limit;
  const data::ScopedStop stopping(stop_);
  if (overcommit_) no_limit.emplace(SIZE_MAX);
  const auto provided = provided_.find(IdentityOf(input));
  if (provided == provided_.end() && data::IsRunningText(input)) return OpenText(input, purpose);
  auto& part =
      parts_[fmt::format("{} {} {}", static_cast<int>(purpose), seed, io::PrintPrototxt(input))];
  if (part != nullptr) return part;

  LayerProto fit = WithFit(input);
  StoreProto& store = *fit.mutable_store_conf();
  if (!store.validation_split().has_seed()) store.mutable_validation_split()->set_seed(seed);
  std::shared_ptr<const data::Dataset> dataset =
      provided != provided_.end() ? provided->second : OpenWhole(input, fit);
  data::FitFields(dataset->info().fields, dataset->info().source, store);
  const bool training = purpose == Purpose::kTraining;
  if (training) data::FitPixelFormat(*dataset, fit);
  for (const auto& trained : fits_) {
    if (data::ReadsImageFiles(input) && !Trains(input) && trained->name() == input.name() &&
        data::HaveSameScaling(trained->store_conf(), store) && store.pixel_range().empty())
      data::ConversionOfImageFiles(*trained);  // Throws if training's range is not known.
  }
  dataset = data::InPixelFormat(dataset, fit);
  if (store.has_fold())
    dataset = data::SubsetOf(dataset, data::SideOfFold(*dataset, store.fold(), !Trains(input)));
  if (purpose == Purpose::kWhole && fit.table_conf().has_forecast())
    dataset = data::WithoutTrainedPast(dataset, store.validation_split());
  // A model that holds nothing out still keeps the split, to show what it has been trained on.
  const bool splits = store.validation_fraction() > 0
                          ? purpose != Purpose::kWhole && !data::IsRandom(input)
                          : training && !dataset->info().generated && !data::IsRunningText(input);
  if (splits) {
    data::ChooseSplitFields(dataset->info(), input.store_conf(), *store.mutable_validation_split());
    dataset = data::PartOf(dataset, store.validation_fraction(), *store.mutable_validation_split(),
                           purpose == Purpose::kValidation);
  } else if (!input.store_conf().has_validation_split()) {
    store.clear_validation_split();
  }
  if (!store.target_scale().empty() && !data::IsTable(input))
    dataset = data::WithScaledTargets(dataset, store);
  if (input.has_augment_conf() && training && data::FormatIs(input, &data::DataFormat::augmentable))
    dataset = data::Augmented(dataset, input.augment_conf(), SampleShape(fit, dataset.get()),
                              RandomKey(seed, "augment", input.name()));
  Remember(std::move(fit));
  return part = dataset;
}

std::shared_ptr<const data::Dataset> DataCatalog::OpenWhole(const LayerProto& input,
                                                            LayerProto& fit) {
  auto& dataset = datasets_[KeyOf(input)];
  try {
    if (dataset == nullptr)
      dataset = data::UsesTokenizer(fit) ? OpenTokenized(fit) : OpenInput(fit);
  } catch (const data::UnknownClassError& error) {
    if (!Trains(input) || !input.store_conf().class_name().empty()) throw;
    Fail(
        "{}; for other classes, start a new run with --weights, and renew the last layer, as in "
        "weights_conf {{ fresh: \"head.*\" }}",
        error.what());
  }
  StoreProto& store = *fit.mutable_store_conf();
  const std::vector<std::string>& names = dataset->info().labels.class_names;
  if (store.class_name().empty()) store.mutable_class_name()->Add(names.begin(), names.end());
  return dataset;
}

void DataCatalog::Remember(LayerProto fit) {
  const auto known =
      std::ranges::find_if(fits_, [&](const auto& other) { return other->name() == fit.name(); });
  if (known == fits_.end()) {
    fits_.push_back(std::make_shared<const LayerProto>(std::move(fit)));
  } else if (Trains(fit)) {
    *known = std::make_shared<const LayerProto>(std::move(fit));
  }
}

/// From the input of its name, or else from the only one that trains, or else the first of its
/// type. Training's are opened first.
LayerProto DataCatalog::WithFit(LayerProto input) const {
  const auto trains = [](const auto& fit) { return Trains(*fit); };
  auto found =
      std::ranges::find_if(fits_, [&](const auto& fit) { return fit->name() == input.name(); });
  if (found == fits_.end() && !Trains(input) && std::ranges::count_if(fits_, trains) == 1)
    found = std::ranges::find_if(fits_, trains);
  const bool counterpart = found != fits_.end();
  if (!counterpart && !Trains(input))
    found =
        std::ranges::find_if(fits_, [&](const auto& fit) { return fit->type() == input.type(); });
  if (found == fits_.end()) return input;
  const LayerProto& fit = **found;
  StoreProto& store = *input.mutable_store_conf();
  if (counterpart && data::HasScaling(input)) data::TakeScaling(fit.store_conf(), store);
  if (Trains(input) && fit.store_conf().has_validation_split())
    *store.mutable_validation_split() = fit.store_conf().validation_split();
  if (counterpart) data::TakeFields(fit.store_conf(), store);
  if (counterpart && input.type() == fit.type() && fit.has_json_conf() &&
      !input.json_conf().has_label())
    *input.mutable_json_conf() = fit.json_conf();
  data::TakeClasses(fit.store_conf(), store);
  if (store.target_scale().empty()) *store.mutable_target_scale() = fit.store_conf().target_scale();
  if (data::ReadsImageFiles(input)) TakePictureSettings(fit, input);
  if (input.type() == fit.type() && (data::IsTable(input) || fit.has_table_conf()))
    TakeColumns(fit.table_conf(), *input.mutable_table_conf());
  return input;
}

LayerProto DataCatalog::Fitted(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  return WithFit(input);
}

void DataCatalog::InheritFit(const LayerProto& input) {
  const std::scoped_lock lock(mutex_);
  Remember(input);
}

std::shared_ptr<const data::Dataset> DataCatalog::OpenText(const LayerProto& input,
                                                           Purpose purpose) {
  const TextProto& conf = input.text_conf();
  const StoreProto& store = input.store_conf();
  const bool training = purpose == Purpose::kTraining;
  auto& corpus = corpora_[fmt::format("{}\n{}\n{}\n{}", input.name(), store.path(),
                                      store.encoding(), conf.SerializeAsString())];
  if (corpus == nullptr) {
    RequireFile("store_conf.path", store.path());
    corpus =
        data::ReadCorpus(store.path(), conf, FindVocabulary(input, !training), store.encoding());
    vocabularies_.emplace_back(input.name(), corpus->vocabulary);
  }
  const int64_t size = std::ssize(corpus->tokens);
  const int64_t split =
      size - std::llround(store.validation_fraction() * static_cast<double>(size));
  const bool held_out = purpose == Purpose::kValidation && store.validation_fraction() > 0;
  LayerProto fit = WithFit(input);
  const std::span<const int32_t> tokens = corpus->tokens;
  RequireField(
      !held_out || !data::IsWitnessed(tokens.subspan(split), fit.store_conf().validation_split()),
      "store_conf.validation_fraction",
      "{} of {} holds out text that the model has been trained on; validate on another "
      "text, with `include: kVal`, or accept scores that are too good by writing "
      "validation_split {{}} in store_conf",
      store.validation_fraction(), corpus->source);
  if (training) {
    data::AddWitnesses(tokens.first(split), tokens.subspan(split),
                       *fit.mutable_store_conf()->mutable_validation_split());
    Remember(std::move(fit));
  }
  return data::CutWindows(corpus,
                          {.length = conf.length(),
                           .begin = held_out ? split : 0,
                           .end = training ? split : size,
                           .training = training,
                           .streams = training && conf.contiguous() ? store.batchsize(0) : 0});
}

std::shared_ptr<data::Dataset> DataCatalog::OpenTokenized(LayerProto& input) const {
  const std::shared_ptr<const data::Vocabulary> vocabulary = FindTokenizer(input.text_conf());
  RequireField(vocabulary != nullptr, "text_conf",
               "kTokenizer needs a tokenizer_path, which names a tokenizer.json, or a model to "
               "start from that has one");
  if (data::IsTable(input))
    return data::OpenTextTable(input, data::ReadTextTable(input), *vocabulary->tokenizer());
  const StoreProto& store = input.store_conf();
  RequireFile("store_conf.path", store.path());
  return data::OpenTokenRows(store.path(), store.encoding(),
                             data::TextEncoder(vocabulary, input.text_conf()),
                             input.text_conf().length());
}

std::shared_ptr<const data::Vocabulary> DataCatalog::FindTokenizer(const TextProto& conf) const {
  constexpr uint64_t kLargest = uint64_t{1} << 28;
  const auto parse = [&](std::string json, const std::string& source) {
    tokenizer_ = std::make_shared<data::Vocabulary>(
        std::make_shared<const data::Tokenizer>(std::move(json), source));
  };
  if (const std::string& path = conf.tokenizer_path(); !path.empty() && path != tokenizer_path_) {
    WithinField("text_conf.tokenizer_path", "", [&] {
      Require(tokenizer_path_.empty(), "a job has one tokenizer, and another input names {}",
              tokenizer_path_);
      parse(io::ReadText(path, kLargest), path);
    });
    tokenizer_path_ = path;
  }
  if (!tokenizer_ && stored_tokenizer_.size() > 0)
    parse(stored_tokenizer_.ToString(), "the model's tokenizer.json");
  return tokenizer_;
}

void DataCatalog::ProvideTokenizer(io::LazyBytes json) {
  const std::scoped_lock lock(mutex_);
  stored_tokenizer_ = std::move(json);
  if (tokenizer_path_.empty()) tokenizer_ = nullptr;
}

std::shared_ptr<const data::Vocabulary> DataCatalog::FindVocabulary(const LayerProto& input,
                                                                    bool any_name) const {
  if (data::UsesTokenizer(input)) return FindTokenizer(input.text_conf());
  // Every net asks, and a tokenizer takes a tenth of a second to build.
  const std::string key = input.text_conf().SerializeAsString();
  if (!written_vocabularies_.contains(key))
    written_vocabularies_.emplace(key, data::WrittenVocabulary(input.text_conf()));
  std::shared_ptr<const data::Vocabulary> found = written_vocabularies_.at(key);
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
  if (data::HasRowsOfText(input)) return;
  const std::scoped_lock lock(mutex_);
  if (auto written = data::WrittenVocabulary(input.text_conf())) {
    vocabularies_.emplace(vocabularies_.begin(), input.name(), std::move(written));
  }
}

io::RowWriter& DataCatalog::Writer(const io::Path& path, io::RowWriter::Format format) {
  const std::scoped_lock lock(mutex_);
  return writers_.try_emplace(path, path, format).first->second;
}

void DataCatalog::MarkOutputs() {
  const std::scoped_lock lock(mutex_);
  for (auto& entry : writers_) entry.second.Mark();
}

void DataCatalog::RewindOutputs() {
  const std::scoped_lock lock(mutex_);
  for (auto& entry : writers_) entry.second.Rewind();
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

io::TensorFile DataCatalog::Weights() const {
  const std::scoped_lock lock(mutex_);
  return weights_;
}

void DataCatalog::ProvideWeights(io::TensorFile weights) {
  const std::scoped_lock lock(mutex_);
  weights_ = std::move(weights);
}

std::shared_ptr<DataCatalog> DataCatalog::WithStatisticsOnly() const {
  const std::scoped_lock lock(mutex_);
  auto other = std::make_shared<DataCatalog>();
  other->statistics_ = statistics_;
  other->stored_tokenizer_ = stored_tokenizer_;
  other->tokenizer_ = tokenizer_;
  return other;
}

}  // namespace singa
