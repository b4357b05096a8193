#include "weights/inherit_split.h"

#include <algorithm>
#include <unordered_set>

#include "config/queries.h"
#include "data/hold_out.h"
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
  RequireField(fraction == 0 || fraction == known.validation_fraction(), kFractionField,
               "{} may hold out samples that {} has been trained on; keep its {}, or validate on "
               "other data, or accept scores that are too good by writing validation_split {{}} "
               "in store_conf",
               fraction, base.source, known.validation_fraction());
}

/// A model of format 1 knows its samples only by their positions in a file. If that file is gone,
/// data for the same head and fraction may be a copy of it, and is split as that copy would be.
void PinFormat1Split(const BaseModel& base, const LayerProto& known, LayerProto& heir) {
  StoreProto& store = *heir.mutable_store_conf();
  const StoreProto& before = known.store_conf();
  if (store.validation_fraction() == 0 || !before.has_path()) return;
  const DatasetPtr own = OpenWhole(heir);
  DatasetPtr original = OpenWhole(known);
  const bool may_be_copy =
      base.keeps_head &&
      (store.validation_fraction() == before.validation_fraction() || HaveSameName(before, store));
  if (original == nullptr && may_be_copy) original = own;
  if (own == nullptr || original == nullptr || !ShareSamples(*original, *own)) return;
  RequireSameFraction(base, before, store);
  ValidationSplitProto by_position = before.validation_split();
  *store.mutable_validation_split() =
      data::SplitByContent(*original, before.validation_fraction(), by_position);
}

}  // namespace

void InheritSplit(const BaseModel& base, const LayerProto& known, LayerProto& heir) {
  const StoreProto& before = known.store_conf();
  const ValidationSplitProto& split = before.validation_split();
  StoreProto& store = *heir.mutable_store_conf();
  const bool continued = base.resuming && store.validation_split().has_seed() &&
                         store.validation_split().seed() == split.seed();
  if (store.has_validation_split() && !continued) return;
  const bool same_positions = base.resuming || HaveSameName(before, store);
  if (before.has_validation_split() && (!split.by_position() || same_positions)) {
    if (split.by_position()) RequireSameFraction(base, before, store);
    *store.mutable_validation_split() = split;
  } else if (!base.resuming && ReadModelInfo(base.file, base.source).step > 0) {
    PinFormat1Split(base, known, heir);
  }
}

void RequireUntrainedText(const JobProto& job, const BaseModel& base, DataCatalog& catalog) {
  const JobProto stored = JobOf(base.file, base.source);
  if (ReadModelInfo(base.file, base.source).step == 0) return;
  for (int i = 0; i < job.neuralnet().layer_size(); ++i) {
    LayerProto input = job.neuralnet().layer(i);
    if (input.type() != kTextInput || !InPhase(input, kTrain)) continue;
    const LayerProto* const known = TrainingInputFor(stored.neuralnet(), input.name());
    if (known == nullptr || input.store_conf().batchsize().empty()) continue;
    const double fraction = input.store_conf().validation_fraction();
    const double before = known->store_conf().validation_fraction();
    if (fraction <= before) continue;
    input.mutable_store_conf()->set_validation_fraction(before);
    const auto digest =
        IfReadable([&] { return catalog.Open(input, DataCatalog::Purpose::kTraining)->Digest(); });
    if (!digest) continue;
    const std::optional<uint64_t> trained = DataDigestIn(base.file, NetPhase::kTrain);
    const bool same =
        trained ? trained == digest : HaveSameName(known->store_conf(), input.store_conf());
    WithinLayer(fmt::format("neuralnet.layer[{}]", i), input.name(), [&] {
      RequireField(!same, kFractionField,
                   "{} would hold out text that {} has been trained on; keep its {}, or validate "
                   "on another text, with `include: kVal`{}",
                   fraction, base.source, before,
                   trained ? "" : "; if this is another text, give it another name");
    });
  }
}

}  // namespace singa
