#include "data/user_data.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/hash_sort.h"
#include "core/system/resource_limits.h"
#include "core/text.h"
#include "data/hold_out.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

int64_t CountRepeats(const Dataset& dataset, const StoreProto& store) {
  if (dataset.info().generated || dataset.info().tokens > 0 || dataset.info().labels.masks())
    return 0;
  ValidationSplitProto split;
  ChooseSplitFields(dataset.info(), store, split);
  std::vector<std::string> names(split.field().begin(), split.field().end());
  if (names.empty()) names = {kSamplesName};
  std::vector<uint64_t> hashes = HashFields(dataset, names);
  SortByHash(hashes);
  return std::ssize(std::ranges::unique(hashes));
}

}  // namespace

std::vector<std::string> Describe(const Dataset& dataset, const StoreProto& store) {
  constexpr size_t kMostListed = 20;
  const Dataset::Info& info = dataset.info();
  std::vector<std::string> lines = info.remarks;
  for (const FieldSpec& field : info.fields) {
    if (info.splits_by_content) break;
    lines.push_back(fmt::format("{}: {} {}{}", field.name, field.integer ? "integers" : "reals",
                                field.shape, field.varies ? ", of varying length" : ""));
  }
  if (const int64_t repeats = CountRepeats(dataset, store); repeats > 0) {
    lines.push_back(fmt::format(
        "{} of the {} samples are duplicates, which stay on one side of a validation split",
        repeats, info.size));
  }
  std::map<float, int64_t> counts;
  for (const float label : ClassesOf(info)) ++counts[label];
  std::vector<std::string> names = info.labels.class_names;
  if (names.empty()) names.assign(store.class_name().begin(), store.class_name().end());
  if (counts.empty() || !store.target_scale().empty() ||
      (names.empty() && AreQuantities(std::ssize(counts), info.size)))
    return lines;
  std::vector<std::string> classes;
  classes.reserve(counts.size());
  for (const auto& [label, count] : counts) {
    const bool named = label < static_cast<float>(names.size());
    classes.push_back(fmt::format(
        "{} ({})", named ? names[static_cast<size_t>(label)] : fmt::format("{}", label), count));
  }
  lines.push_back(fmt::format("{} classes: {}", classes.size(), ListSome(classes, kMostListed)));
  return lines;
}

Shape WrittenShape(const StoreProto& store) {
  Shape shape;
  for (const int32_t size : store.shape()) shape.push_back(size);
  return shape;
}

int ThreadsOf(const StoreProto& store) {
  if (store.has_threads()) return store.threads();
  return std::clamp(AvailableCores(), 1, 64);
}

std::string ListFaults(std::span<const std::string> faults) {
  constexpr size_t kMost = 10;
  std::string text;
  for (const std::string& fault : faults.first(std::min(faults.size(), kMost)))
    text += "\n  " + fault;
  return faults.size() > kMost ? fmt::format("{}\n  and {} more", text, faults.size() - kMost)
                               : text;
}

}  // namespace singa::data
