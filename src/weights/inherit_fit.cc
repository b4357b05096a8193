#include "weights/inherit_fit.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "compat/old_checkpoint.h"
#include "config/job_origin.h"
#include "config/queries.h"
#include "data/class_names.h"
#include "data/fields.h"
#include "data/format.h"
#include "data/image/pixel_format.h"
#include "data/scaling.h"
#include "data/table/row_layout.h"
#include "data/table/typed_table.h"
#include "io/table/cell_text.h"
#include "train/checkpoint.h"
#include "weights/first_weights.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/weight_rules.h"

namespace singa {
namespace {

using Floats = std::vector<float>;

/// Either may have one value, one for each channel, or one for each element.
bool AreEqual(const Floats& a, const Floats& b) {
  const size_t size = std::max(a.size(), b.size());
  for (size_t i = 0; i < size; ++i) {
    const float own = a[i * a.size() / size];
    if (std::fabs(own - b[i * b.size() / size]) > 1e-5F * std::fabs(own)) return false;
  }
  return true;
}

void InheritVocabularies(const JobProto& job, const JobProto& stored, DataCatalog& catalog) {
  for (const LayerProto& input : job.neuralnet().layer()) {
    const LayerProto* source = nullptr;
    for (const LayerProto& known : stored.neuralnet().layer()) {
      if (!data::IsText(known)) continue;
      if (source == nullptr || (known.name() == input.name() && source->name() != input.name()))
        source = &known;
    }
    if (!data::IsText(input) || source == nullptr) continue;
    LayerProto heir = *source;
    heir.set_name(input.name());
    catalog.InheritVocabulary(heir);
  }
}

/// Completes a job's inputs from one model. What was fitted on the samples belongs to the net's
/// first weights, and what was fitted on the labels to its last, so neither outlives a `fresh`.
class Inheritance {
 public:
  Inheritance(const Job& job, const io::TensorFile& model, std::string source, bool resuming,
              DataCatalog& catalog)
      : job_(job),
        model_(model),
        source_(std::move(source)),
        stored_(JobOf(model, source_)),
        resuming_(resuming),
        catalog_(catalog) {
    if (!resuming) FindFreshEnds();
  }

  void Apply() const {
    InheritVocabularies(job_.proto(), stored_, catalog_);
    ProvideTokenizer(model_, catalog_);
    const NetProto& net = job_.proto().neuralnet();
    for (int i = 0; i < net.layer_size(); ++i) {
      LayerProto heir = net.layer(i);
      if (!IsInput(heir) || (!InPhase(heir, kTrain) && !IsOnlyEvaluated(net))) continue;
      const LayerProto* const known = TrainingInputFor(stored_.neuralnet(), heir.name());
      if (known == nullptr || data::IsRandom(heir) || data::IsRandom(*known) ||
          data::IsText(heir) != data::IsText(*known))
        continue;
      // One of several inputs has a counterpart only by its name.
      if (known->name() != heir.name() && TrainingInputFor(net, "") == nullptr) continue;
      WithinLayer(fmt::format("neuralnet.layer[{}]", i), heir.name(), [&] {
        InheritSplit({model_, source_, resuming_, keeps_head_}, *known, heir);
        if (keeps_head_) TakeLabels(*known, heir);
        if (keeps_stem_ && keeps_columns_) TakeColumns(known->table_conf(), heir);
        if (keeps_stem_ && known->type() == heir.type()) TakeFields(*known, heir);
        if (keeps_stem_ && data::HasScaling(heir) && data::HasScaling(*known))
          TakeScaling(*known, heir);
      });
      catalog_.InheritFit(heir);
    }
  }

 private:
  void FindFreshEnds() {
    const NetProto& net = job_.proto().neuralnet();
    if (job_.proto().weights_conf().fresh().empty() || IsOnlyEvaluated(net)) return;
    WeightRules rules(job_);
    LayerSpecs specs =
        WithinField("neuralnet", "", [&] { return ExpandBlocks(net, NetPhase::kTrain); });
    const auto multiplies = [](const LayerSpec& spec) {
      return BuiltinKindOf(spec.proto).multiplies;
    };
    const auto columns = std::ranges::find_if(specs, [](const LayerSpec& spec) {
      return !spec.proto.srclayers().empty() &&
             spec.proto.srclayers(0).ends_with(std::string(":") + data::kColumnsField);
    });
    if (const auto reader = std::find_if(columns, specs.end(), multiplies); reader != specs.end())
      keeps_columns_ = !rules.IsFresh(ParamNameOf(reader->proto, 0, "weight"));
    std::erase_if(specs, std::not_fn(multiplies));
    if (specs.empty()) return;
    keeps_stem_ = !rules.IsFresh(ParamNameOf(specs.front().proto, 0, "weight"));
    keeps_head_ = !rules.IsFresh(ParamNameOf(specs.back().proto, 0, "weight"));
  }

  bool AllowsOtherScaling() const {
    return resuming_ ? job_.proto().resume_on_changed_data()
                     : job_.proto().weights_conf().allow_other_scaling();
  }

  void RequireSame(bool same, const std::string& field) const {
    RequireField(same || AllowsOtherScaling(), "store_conf." + field,
                 "its {} is not the one that {} was trained with; leave it out to take that, or "
                 "go on with --set {}=true",
                 field, source_,
                 resuming_ ? "resume_on_changed_data" : "weights_conf.allow_other_scaling");
  }

  void TakeLabels(const LayerProto& known, LayerProto& heir) const {
    // A published model has not seen the table, and so names no target.
    if (!known.table_conf().target().empty() &&
        !std::ranges::equal(known.table_conf().target(), heir.table_conf().target(), {},
                            io::HeaderKey, io::HeaderKey))
      return;
    const StoreProto& fit = known.store_conf();
    StoreProto& store = *heir.mutable_store_conf();
    data::TakeClasses(fit, store);
    for (int i = 0; i < store.class_name_size(); ++i) {
      const auto place = std::ranges::find(fit.class_name(), store.class_name(i));
      RequireField(place == fit.class_name().end() || place - fit.class_name().begin() == i,
                   "store_conf.class_name",
                   "\"{}\" is class {} here, and class {} of {}; leave class_name out to take the "
                   "model's, or list its head under weights_conf.fresh",
                   store.class_name(i), i, place - fit.class_name().begin(), source_);
    }
    if (data::IsTable(heir) && heir.table_conf().target_scale().empty())
      *heir.mutable_table_conf()->mutable_target_scale() = known.table_conf().target_scale();
    if (store.target_scale().empty()) *store.mutable_target_scale() = fit.target_scale();
    const auto same = [](const ColumnProto& a, const ColumnProto& b) {
      return a.mean() == b.mean() && a.std() == b.std();
    };
    RequireSame(std::ranges::equal(store.target_scale(), fit.target_scale(), same), "target_scale");
  }

  /// A job that reads other columns fits them anew.
  static void TakeColumns(const TableProto& known, LayerProto& heir) {
    const TableProto& own = heir.table_conf();
    const auto reads_alike = [&](const ColumnProto& column) {
      return !data::Lists(own.target(), column.name()) &&
             !data::Lists(own.ignore(), column.name()) &&
             (!column.category().empty() || !data::Lists(own.categorical(), column.name())) &&
             (column.has_word_buckets() || !data::Lists(own.text(), column.name()));
    };
    if (!(data::IsTable(heir) || own.embedded()) || !own.feature().empty() ||
        own.embedded() != known.embedded() || !std::ranges::all_of(known.feature(), reads_alike))
      return;
    TableProto& conf = *heir.mutable_table_conf();
    *conf.mutable_feature() = known.feature();
    if (!conf.has_forecast() || !known.has_forecast()) return;
    ForecastProto forecast = known.forecast();
    forecast.clear_series();
    forecast.clear_horizon();
    forecast.MergeFrom(conf.forecast());
    *conf.mutable_forecast() = std::move(forecast);
  }

  /// The field of the columns is only the model's if the columns are.
  static void TakeFields(const LayerProto& known, LayerProto& heir) {
    StoreProto fit = known.store_conf();
    const auto columns = std::ranges::find(fit.field(), data::kColumnsField, &FieldProto::name);
    if (columns != fit.field().end() && !known.table_conf().feature().empty() &&
        heir.table_conf().feature().empty())
      fit.mutable_field()->erase(columns);
    data::TakeFields(fit, *heir.mutable_store_conf());
  }

  /// Whether the job's mean or std is the model's, or is left to it.
  bool Agrees(const std::string& field, const std::string& own_file,
              const google::protobuf::RepeatedField<float>& own_values,
              const std::string& known_file,
              const google::protobuf::RepeatedField<float>& known_values, float neutral) const {
    Floats known(known_values.begin(), known_values.end());
    if (!known_file.empty()) {
      known = StatisticIn(model_, stored_, known_file);
      if (known.empty()) return true;  // Only the file of its test input is in the model.
      if (own_file.empty()) catalog_.ProvideStatistic(known_file, known);
    }
    if (own_file.empty() && own_values.empty()) return true;
    const Floats own = own_file.empty() ? Floats(own_values.begin(), own_values.end())
                                        : WithinField("store_conf." + field + "_file", "",
                                                      [&] { return catalog_.Statistic(own_file); });
    return AreEqual(own, known.empty() ? Floats{neutral} : known);
  }

  /// A job that says how its pictures fit the shape takes no other way from the model.
  static void TakeFraming(const LayerProto& known, LayerProto& heir) {
    StoreProto& store = *heir.mutable_store_conf();
    if (store.shape().empty() && known.store_conf().shape_size() == 3)
      *store.mutable_shape() = known.store_conf().shape();
    const ImageProto& own = heir.image_conf();
    const ImageProto& theirs = known.image_conf();
    ImageProto conf;
    if (!own.has_stretch() && !own.has_pad() && (!heir.has_mask_conf() || known.has_mask_conf())) {
      if (theirs.has_resize() && std::ranges::equal(store.shape(), known.store_conf().shape()))
        conf.set_resize(theirs.resize());
      if (theirs.stretch()) conf.set_stretch(true);
      if (theirs.pad()) conf.set_pad(true);
    }
    if (theirs.has_interpolation()) conf.set_interpolation(theirs.interpolation());
    if (theirs.floor_margin()) conf.set_floor_margin(true);
    if (theirs.has_background()) conf.set_background(theirs.background());
    conf.MergeFrom(own);
    if (conf.ByteSizeLong() > 0) *heir.mutable_image_conf() = std::move(conf);
    if (!heir.has_mask_conf() || !heir.mask_conf().value().empty()) return;
    MaskProto masks = known.mask_conf();
    if (!heir.mask_conf().ignore().empty()) masks.clear_ignore();
    masks.MergeFrom(heir.mask_conf());
    *heir.mutable_mask_conf() = std::move(masks);
  }

  void TakeScaling(const LayerProto& known, LayerProto& heir) const {
    const StoreProto& fit = known.store_conf();
    StoreProto& store = *heir.mutable_store_conf();
    if (!store.has_channel_order() && fit.has_channel_order())
      store.set_channel_order(fit.channel_order());
    if (data::ReadsImageFiles(heir)) TakeFraming(known, heir);
    if (!resuming_ && AllowsOtherScaling()) return;

    const bool mean =
        Agrees("mean", store.mean_file(), store.mean_value(), fit.mean_file(), fit.mean_value(), 0);
    const bool deviation =
        Agrees("std", store.std_file(), store.std_value(), fit.std_file(), fit.std_value(), 1);
    // An imported model has seen no data, and does not know what was done to that outside its net.
    const bool imported = !fit.has_path() &&
                          data::FormatIs(known, &data::DataFormat::holds_arrays) &&
                          ReadModelInfo(model_, source_).step == 0 && !resuming_;
    if (!imported) {
      RequireSame(mean, store.has_mean_file() ? "mean_file" : "mean_value");
      RequireSame(deviation, store.has_std_file() ? "std_file" : "std_value");
    }
    if (!mean || !deviation) return;
    if (data::ReadsImageFiles(heir) && store.pixel_range().empty())
      data::ConversionOfImageFiles(known);  // Throws if the model's range is not known.
    data::TakeScaling(fit, store);
    if (store.pixel_range().empty()) *store.mutable_pixel_range() = fit.pixel_range();
  }

  const Job& job_;
  const io::TensorFile& model_;
  const std::string source_;
  const JobProto stored_;
  const bool resuming_;
  DataCatalog& catalog_;
  bool keeps_stem_ = true;
  bool keeps_columns_ = true;  // They may join a net behind its first weights.
  bool keeps_head_ = true;
};

/// Adds a file's tensors under the names that the job's rules give them. Whether a name in a model
/// of ours is renamed depends on the net, so those keep their names.
void AddRenamed(const Job& job, const io::TensorFile& file, const io::Path& path,
                io::TensorFile& weights) {
  WeightRules rules(job);
  io::TensorFile renamed = file;
  rules.Apply(renamed, path.string(), [ours = HasJob(file)](const std::string&) { return ours; });
  for (auto& [name, tensor] : renamed.tensors) {
    if (!rules.IsFresh(name)) weights.tensors[name] = std::move(tensor);
  }
}

}  // namespace

void InheritFit(const Job& job, const io::Path& checkpoints, DataCatalog& catalog) {
  // A text is read only once the last model has had its say on the vocabulary.
  const auto inherit = [&](const io::TensorFile& model, const io::Path& source, bool resuming,
                           bool last_model) {
    Locating(job, [&] {
      Inheritance(job, model, source.string(), resuming, catalog).Apply();
      if (last_model) RequireUntrainedText(job.proto(), {model, source.string()});
    });
  };
  const CheckpointFolder folder(checkpoints);
  const auto last = IfReadable([&] { return folder.LoadNewest([](const std::string&) {}); });
  if (!last) return;
  if (*last) {
    inherit((*last)->model, folder.PathOf((*last)->position.step), true, true);
    catalog.ProvideWeights((*last)->base);
    return;
  }
  const std::vector<io::Path> files = FirstWeightFiles(job);
  const bool freezes = job.proto().has_lora_conf() || FreezesAny(job.proto().neuralnet());
  io::TensorFile weights;
  for (const io::Path& path : files) {
    if (StepOfOldName(path)) {
      weights = {};  // It may replace any of them.
      continue;
    }
    const auto read = [&] { return ReadFirstWeights(job.proto(), path, &path == &files.back()); };
    // Every process needs the tokenizer of a kPretrained, so a failure cannot wait for the first.
    const bool needed =
        &path == &files.front() && FindPretrained(job.proto().neuralnet()) != nullptr;
    const auto file = needed ? std::optional(read()) : IfReadable(read);
    if (file && HasJob(*file)) inherit(*file, path, false, &path == &files.back());
    if (file && freezes) AddRenamed(job, *file, path, weights);
  }
  catalog.ProvideWeights(std::move(weights));
}

}  // namespace singa
