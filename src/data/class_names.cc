#include "data/class_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/table/names.h"
#include "io/formats/delimited_text.h"
#include "io/memory_budget.h"
#include "io/table/cell_text.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

constexpr int64_t kAmbiguous = -1;

/// The numbers and the synonyms of a published model's classes, in small letters.
std::map<std::string, int64_t> AliasesOf(std::span<const std::string> names, bool published) {
  std::map<std::string, int64_t> aliases;
  for (int64_t number = 0; published && number < std::ssize(names); ++number) {
    const auto add = [&](std::string alias) {
      const auto [known, added] = aliases.emplace(Lowered(std::move(alias)), number);
      if (known->second != number) known->second = kAmbiguous;
    };
    add(std::to_string(number));
    for (const std::string_view synonym : SplitTags(names[number], ",")) {
      std::string name(synonym);
      add(name);
      std::ranges::replace(name, ' ', '_');
      add(name);
    }
  }
  return aliases;
}

}  // namespace

std::vector<std::string_view> SplitTags(std::string_view list, std::string_view separators) {
  std::vector<std::string_view> tags;
  for (size_t at = 0, end = 0; at < list.size(); at = end + 1) {
    end = std::min(list.find_first_of(separators, at), list.size());
    const std::string_view tag = io::Trimmed(list.substr(at, end - at));
    if (!tag.empty()) tags.push_back(tag);
  }
  return tags;
}

std::vector<std::string> ClassNamesOf(std::span<const CountedName> written) {
  std::vector<std::string> names;
  for (const CountedName& each : MergeSpellings(written)) names.emplace_back(each.name);
  std::ranges::sort(names);
  if (std::ranges::all_of(
          names, [](const std::string& name) { return io::ParseNumber(name).has_value(); }))
    std::ranges::sort(
        names, {}, [](const std::string& name) { return std::pair(io::ParseNumber(name), name); });
  return names;
}

Labels LabelsByTags(std::span<const std::string_view> lists, std::string_view separators,
                    const StoreProto& store, const std::function<std::string(int64_t)>& locate) {
  std::vector<std::string_view> tags;
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(lists); ++row) {
    if (io::IsMissing(lists[row])) continue;
    std::ranges::copy(SplitTags(lists[row], separators), std::back_inserter(tags));
    rows.resize(tags.size(), row);
  }
  Labels labels = LabelsByName(tags, store, [&](int64_t tag) { return locate(rows[tag]); });
  const int64_t width = std::ssize(labels.class_names);
  Require(width > 0, "{}: no row has a label", labels.source);
  std::vector<float> marks;
  io::Reserve(labels.source, marks, lists.size() * width);
  marks.resize(lists.size() * width);
  for (size_t tag = 0; tag < tags.size(); ++tag)
    marks[rows[tag] * width + static_cast<int64_t>(labels.values[tag])] = 1;
  labels.values = std::move(marks);
  labels.shape = {width};
  return labels;
}

Labels LabelsByName(std::span<const std::string_view> written, const StoreProto& store,
                    const std::function<std::string(int64_t)>& locate) {
  Labels labels{.source = store.path(),
                .class_names = {store.class_name().begin(), store.class_name().end()}};
  std::vector<std::string>& names = labels.class_names;
  if (names.empty()) {
    NameList distinct;
    for (const std::string_view name : written) distinct.Add(name);
    names = ClassNamesOf(distinct.Counted());
  }
  std::set<std::string_view> seen;
  for (const std::string& name : names)
    RequireField(seen.insert(name).second, "store_conf.class_name", "two classes are named \"{}\"",
                 name);
  const std::map<std::string, int64_t> aliases = AliasesOf(names, store.published_classes());
  const NameIndex index(names);
  const auto number_of = [&](std::string_view name) {
    if (const std::optional<int> number = index.Find(name)) return int64_t{*number};
    const auto alias = aliases.find(Lowered(std::string(name)));
    return alias != aliases.end() ? alias->second : kAmbiguous;
  };
  labels.values.reserve(written.size());
  for (const std::string_view name : written) {
    const int64_t number = number_of(name);
    if (number == kAmbiguous)
      Fail<UnknownClassError>("{}: \"{}\" is not one of the model's classes; {}",
                              locate(std::ssize(labels.values)), name, Suggest(name, names));
    labels.values.push_back(static_cast<float>(number));
  }
  return labels;
}

void TakeClasses(const StoreProto& fit, StoreProto& store) {
  if (!store.class_name().empty()) return;
  *store.mutable_class_name() = fit.class_name();
  if (fit.published_classes()) store.set_published_classes(true);
}

void NoteLookalikes(std::span<const std::string> names, const std::string& where,
                    std::vector<std::string>& notices) {
  std::map<std::string, std::string> seen;
  for (const std::string& name : names) {
    const std::optional<double> number = io::ParseNumber(name);
    std::string key = number ? fmt::format("{}", *number) : Lowered(name);
    if (!number)
      std::erase_if(key, [](char letter) {
        return std::string_view(" ._").find(letter) != std::string_view::npos;
      });
    if (const auto [other, added] = seen.emplace(key, name); !added) {
      notices.push_back(fmt::format("{}: \"{}\" and \"{}\" look alike, but count as different",
                                    where, other->second, name));
      return;
    }
  }
}

}  // namespace singa::data
