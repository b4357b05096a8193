#include "data/user_data.h"

#include <sched.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "io/delimited_text.h"
#include "singa/job.pb.h"

namespace singa::data {

Labels LabelsByName(std::span<const std::string_view> written, const StoreProto& store,
                    const std::function<std::string(int64_t)>& locate) {
  Labels labels{.source = store.path(),
                .class_names = {store.class_name().begin(), store.class_name().end()}};
  std::vector<std::string>& names = labels.class_names;
  if (names.empty()) {
    const std::set<std::string_view> distinct(written.begin(), written.end());
    names.assign(distinct.begin(), distinct.end());
    if (std::ranges::all_of(
            names, [](const std::string& name) { return io::ParseNumber(name).has_value(); }))
      std::ranges::sort(names, {}, [](const std::string& name) {
        return std::pair(io::ParseNumber(name), name);
      });
  }
  std::map<std::string_view, size_t> numbers;
  for (const std::string& name : names)
    RequireField(numbers.emplace(name, numbers.size()).second, "store_conf.class_name",
                 "two classes are named \"{}\"", name);
  labels.values.reserve(written.size());
  for (const std::string_view name : written) {
    const auto found = numbers.find(name);
    if (found == numbers.end())
      Fail("{}: \"{}\" is not one of the model's classes; {}", locate(std::ssize(labels.values)),
           name, Suggest(name, names));
    labels.values.push_back(static_cast<float>(found->second));
  }
  return labels;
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

std::vector<std::string> Describe(const Dataset& dataset, const StoreProto& store) {
  constexpr size_t kMostListed = 20;
  const Dataset::Info& info = dataset.info();
  std::vector<std::string> lines = info.remarks;
  std::map<float, int64_t> counts;
  for (const float label : ClassesOf(info)) ++counts[label];
  std::vector<std::string> names = info.labels.class_names;
  if (names.empty()) names.assign(store.class_name().begin(), store.class_name().end());
  if (counts.empty() || (names.empty() && 2 * std::ssize(counts) > info.size)) return lines;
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

int ThreadsOf(const StoreProto& store) {
  if (store.has_threads()) return store.threads();
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? std::clamp(CPU_COUNT(&cores) / 2, 1, 8)
                                                          : 1;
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
