#include "data/class_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "io/formats/delimited_text.h"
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
      Fail<UnknownClassError>("{}: \"{}\" is not one of the model's classes; {}",
                              locate(std::ssize(labels.values)), name, Suggest(name, names));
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

}  // namespace singa::data
