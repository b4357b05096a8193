#include "weights/inherit_split.h"

#include <algorithm>
#include <unordered_set>

#include "config/queries.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/text/chat/text_rows.h"
#include "weights/data_digest.h"
#include "weights/model_file.h"

namespace singa {
namespace {

using DatasetPtr = std::shared_ptr<const data::Dataset>;

constexpr const char* kFractionField = "store_conf.validation_fraction";

bool HaveSameName(const StoreProto& a, const StoreProto& b) {
  const auto name = [](const io::Path& path) { return (path / "").parent_path().filename(); };
  return name(a.path()) == name(b.path());
}

/// For a model of format 1 whose file is gone. One that held nothing out is mostly a base for other
/// data, so only the name speaks for a copy.
bool MayBeCopy(const StoreProto& before, const StoreProto& store) {
  return before.validation_fraction() > 0 || HaveSameName(before, store);
}

/// Returns null if the data cannot be read.
DatasetPtr OpenWhole(LayerProto input) {
  input.mutable_store_conf()->clear_validation_split();
  input.mutable_store_conf()->clear_validation_fraction();
  return IfReadable([&] { return DataCatalog().Open(input); }).value_or(nullptr);
}

bool ShareSamples(const data::Dataset& a, const data::Dataset& b) {
  const std::unordered_set<uint64_t> own(a.ContentHashes().begin(), a.ContentHashes().end());
  return std::ranges::any_of(b.ContentHashes(), [&](uint64_t hash) { return own.contains(hash); });
}

void RequireSameFraction(const BaseModel& base, const StoreProto& known, const StoreProto& store) {
  const double fraction = store.validation_fraction();
  RequireField(
      fraction == 0 || fraction == known.validation_fraction(), kFractionField,
      "{} may hold out samples that {} has been trained on; keep its {}, or validate on "
      "other data; if these samples are new to it, write validation_split {{}} in store_conf",
      fraction, base.source, known.validation_fraction());
}

/// A model of format 1 knows its samples only by their positions in a file, so that file is
/// compared with the job's. If it is gone, data for the same head may be a copy of it, and is split
/// as that copy would be.
void PinFormat1Split(const BaseModel& base, const LayerProto& known, LayerProto& heir) {
  StoreProto& store = *heir.mutable_store_conf();
  const StoreProto& before = known.store_conf();
  if (store.validation_fraction() == 0 || !before.has_path()) return;
  const DatasetPtr own = OpenWhole(heir);
  DatasetPtr original = OpenWhole(known);
  if (original == nullptr && base.keeps_head && MayBeCopy(before, store)) original = own;
  if (own == nullptr || original == nullptr || !ShareSamples(*original, *own)) return;
  RequireSameFraction(base, before, store);
  ValidationSplitProto by_position = before.validation_split();
  by_position.clear_order_hash();
  *store.mutable_validation_split() =
      data::SplitByContent(*original, before.validation_fraction(), by_position);
}

/// The same for a text, whose witnesses are found in the model's file if that is still there.
void WitnessFormat1Text(const LayerProto& known, LayerProto& heir) {
  DataCatalog catalog;
  if (!IfReadable([&] { return catalog.Open(known, DataCatalog::Purpose::kTraining); })) return;
  *heir.mutable_store_conf()->mutable_validation_split() =
      catalog.Fitted(known).store_conf().validation_split();
}

/// A document's rows are held out by their tokens, which another length would cut elsewhere.
void RequireSameCuts(const BaseModel& base, const LayerProto& known, LayerProto input) {
  const int32_t before = known.text_conf().length();
  const int32_t length = input.text_conf().length();
  StoreProto& store = *input.mutable_store_conf();
  if (!data::HasRowsOfText(known) || length == before || store.validation_fraction() == 0) return;
  store.clear_validation_fraction();
  input.mutable_text_conf()->set_length(before);
  const auto trained_on = IfReadable([&] {
    DataCatalog trial;
    ProvideTokenizer(base.file, trial);
    return data::KindOfTextRows(store.path(), store.encoding()) == data::TextKind::kDocuments &&
           data::HasWitness(*trial.Open(input), known.store_conf().validation_split());
  });
  RequireField(trained_on != true, "text_conf.length",
               "rows of {} tokens would hold out text that {} has been trained on; keep its length "
               "of {}, or validate on another text, with `include: kVal`",
               length, base.source, before);
}

}  // namespace

void InheritSplit(const BaseModel& base, const LayerProto& known, LayerProto& heir) {
  const StoreProto& before = known.store_conf();
  const ValidationSplitProto& split = before.validation_split();
  StoreProto& store = *heir.mutable_store_conf();
  const bool continued = base.resuming && store.validation_split().has_seed() &&
                         store.validation_split().seed() == split.seed();
  if (store.has_validation_split() && !continued) return;
  if (data::HasRowsOfText(heir)) RequireSameCuts(base, known, heir);
  const bool same_positions = base.resuming || before.path() == store.path() ||
                              (HaveSameName(before, store) && !io::Exists(before.path()));
  if (before.has_validation_split() && (!split.by_position() || same_positions)) {
    if (split.by_position()) RequireSameFraction(base, before, store);
    *store.mutable_validation_split() = split;
  } else if (!base.resuming && ReadModelInfo(base.file, base.source).step > 0) {
    data::IsText(heir) ? WitnessFormat1Text(known, heir) : PinFormat1Split(base, known, heir);
  }
}

void RequireUntrainedText(const JobProto& job, const BaseModel& base) {
  const JobProto stored = JobOf(base.file, base.source);
  if (ReadModelInfo(base.file, base.source).step == 0) return;
  for (int i = 0; i < job.neuralnet().layer_size(); ++i) {
    LayerProto input = job.neuralnet().layer(i);
    if (!data::IsRunningText(input) || !InPhase(input, kTrain)) continue;
    const LayerProto* const known = TrainingInputFor(stored.neuralnet(), input.name());
    if (known == nullptr || input.store_conf().batchsize().empty() ||
        input.store_conf().has_validation_split())
      continue;
    const double fraction = input.store_conf().validation_fraction();
    const double before = known->store_conf().validation_fraction();
    if (fraction <= before) continue;
    input.mutable_store_conf()->set_validation_fraction(before);
    DataCatalog trial;  // The job's own would remember this part as trained on.
    LayerProto namesake = *known;
    namesake.set_name(input.name());
    const auto digest = IfReadable([&] {
      trial.InheritVocabulary(namesake);
      return trial.Open(input, DataCatalog::Purpose::kTraining)->Digest();
    });
    if (!digest) continue;
    const std::optional<uint64_t> trained = DataDigestIn(base.file, NetPhase::kTrain);
    const StoreProto& store = known->store_conf();
    const bool same = trained ? trained == digest
                              : !io::Exists(store.path()) && MayBeCopy(store, input.store_conf());
    WithinLayer(fmt::format("neuralnet.layer[{}]", i), input.name(), [&] {
      RequireField(
          !same, kFractionField,
          "{} would hold out text that {} has been trained on; keep its {}, or validate "
          "on another text, with `include: kVal`{}",
          fraction, base.source, before,
          trained ? "" : "; if this text is new to it, write validation_split {} in store_conf");
    });
  }
}

}  // namespace singa
