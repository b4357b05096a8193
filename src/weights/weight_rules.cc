#include "weights/weight_rules.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include "core/check.h"
#include "core/text.h"
#include "singa/job.pb.h"
#include "singa/job/job.h"

namespace singa {
WeightRules::WeightRules(const Job& job) {
  const WeightsProto& conf = job.proto().weights_conf();
  const auto place = [&](const char* field, int index) {
    return job.Locate(fmt::format("weights_conf.{}[{}]", field, index));
  };
  for (int i = 0; i < conf.rename_size(); ++i) {
    const Rule& each =
        renames_.emplace_back(Rule{place("rename", i), conf.rename(i).from(), conf.rename(i).to()});
    Require(!each.from.empty() && !each.to.empty(),
            "{}: a rename needs both names, as in rename {{ from: \"model.*\" to: \"*\" }}",
            each.place);
    Require(std::ranges::count(each.to, '*') <= std::ranges::count(each.from, '*'),
            "{}: \"{}\" has more stars than \"{}\", and each stands for what one of those matched",
            each.place, each.to, each.from);
  }
  for (int i = 0; i < conf.ignore_size(); ++i)
    ignored_.push_back({place("ignore", i), conf.ignore(i)});
  for (int i = 0; i < conf.fresh_size(); ++i) fresh_.push_back({place("fresh", i), conf.fresh(i)});
}

void WeightRules::Apply(io::TensorFile& file, const std::string& source,
                        const std::function<bool(const std::string&)>& settled) {
  std::map<std::string, io::StoredTensor> tensors;
  struct Origin {
    std::string name;
    const Rule* last_rule = nullptr;
  };
  std::map<std::string, Origin> origins;
  for (auto& [stored_name, tensor] : file.tensors) {
    if (AnyFits(ignored_, stored_name)) continue;
    std::string name = stored_name;
    const Rule* last_rule = nullptr;
    for (Rule& each : renames_) {
      const auto runs = MatchPattern(each.from, name);
      if (!runs || settled(stored_name)) continue;
      name = FillPattern(each.to, *runs);
      each.used = true;
      last_rule = &each;
    }
    const auto [other, unique] = origins.try_emplace(name, Origin{stored_name, last_rule});
    if (!unique) {
      Fail(
          "{}: \"{}\" and \"{}\" of {} would both be named \"{}\"; change this rule, or list one "
          "of them under `ignore`",
          (last_rule != nullptr ? last_rule : other->second.last_rule)->place, other->second.name,
          stored_name, source, name);
    }
    tensors[name] = std::move(tensor);
  }
  file.tensors = std::move(tensors);
}

bool WeightRules::IsFresh(const std::string& name) { return AnyFits(fresh_, name); }

bool WeightRules::AnyFits(std::vector<Rule>& rules, const std::string& name) {
  bool any = false;
  for (Rule& each : rules) {
    if (MatchPattern(each.from, name)) any = each.used = true;
  }
  return any;
}

std::vector<std::string> WeightRules::IdleForFiles() const {
  std::vector<std::string> notices;
  for (const auto& [field, rules] : {std::pair("rename", &renames_), {"ignore", &ignored_}}) {
    for (const Rule& each : *rules) {
      if (each.used) continue;
      notices.push_back(fmt::format("{}: {} has no effect, as \"{}\" fits no name in the weights",
                                    each.place, field, each.from));
    }
  }
  return notices;
}

std::vector<std::string> WeightRules::IdleForNet() const {
  std::vector<std::string> notices;
  for (const Rule& each : fresh_) {
    if (each.used) continue;
    notices.push_back(fmt::format(
        "{}: fresh has no effect, as \"{}\" fits no parameter; those of a layer are \"<layer>.*\"",
        each.place, each.from));
  }
  return notices;
}

}  // namespace singa
