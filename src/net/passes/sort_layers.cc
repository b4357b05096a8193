#include <algorithm>
#include <map>
#include <set>

#include "net/passes/passes.h"

namespace singa {
namespace {

using Index = std::map<std::string, size_t>;

/// Every layer that still waits has a source that does too, so following those leads to a cycle.
[[noreturn]] void ReportCycle(const Blueprint& blueprint, const Index& index,
                              const std::vector<size_t>& waiting) {
  const auto waits = [&](const SourceName& source) { return waiting[index.at(source.layer)] > 0; };
  const auto next_source = [&](size_t layer) {
    return *std::ranges::find_if(blueprint[layer].sources, waits);
  };
  size_t start = std::ranges::find_if(waiting, [](size_t n) { return n > 0; }) - waiting.begin();
  for (std::set<size_t> seen; seen.insert(start).second;)
    start = index.at(next_source(start).layer);

  std::string cycle = fmt::format("\"{}\"", blueprint[start].proto.name());
  size_t layer = start;
  do {
    const std::string name = next_source(layer).layer;
    cycle += fmt::format("{} reads \"{}\"", layer == start ? "" : ", which", name);
    layer = index.at(name);
  } while (layer != start);
  FailField(blueprint[start].origin + ".srclayers",
            "the net has a cycle: {}; no layer may depend on its own output", cycle);
}

}  // namespace

void SortLayers(Blueprint& blueprint) {
  Index index;
  for (size_t i = 0; i < blueprint.size(); ++i) index[blueprint[i].proto.name()] = i;

  std::vector<size_t> waiting(blueprint.size());
  std::vector<std::vector<size_t>> readers(blueprint.size());
  std::set<std::pair<bool, size_t>> ready;  // Those without sources sort first.
  for (size_t i = 0; i < blueprint.size(); ++i) {
    waiting[i] = blueprint[i].sources.size();
    for (const SourceName& source : blueprint[i].sources)
      readers[index.at(source.layer)].push_back(i);
    if (waiting[i] == 0) ready.emplace(false, i);
  }
  Blueprint sorted;
  while (!ready.empty()) {
    const size_t next = ready.extract(ready.begin()).value().second;
    sorted.push_back(blueprint[next]);
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.emplace(true, reader);
    }
  }
  if (sorted.size() < blueprint.size()) ReportCycle(blueprint, index, waiting);
  blueprint = std::move(sorted);
}

}  // namespace singa
