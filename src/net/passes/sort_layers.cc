#include <algorithm>
#include <map>
#include <set>

#include "net/passes/passes.h"

namespace singa {
namespace {

using Index = std::map<std::string, size_t>;

/// Every layer that still waits has a source that does too, so following those leads to a cycle.
[[noreturn]] void ReportCycle(const LayerSpecs& specs, const Index& index,
                              const std::vector<size_t>& waiting) {
  const auto waits = [&](const SourceName& source) { return waiting[index.at(source.layer)] > 0; };
  const auto next_source = [&](size_t layer) {
    return *std::ranges::find_if(specs[layer].sources, waits);
  };
  size_t start = std::ranges::find_if(waiting, [](size_t n) { return n > 0; }) - waiting.begin();
  for (std::set<size_t> seen; seen.insert(start).second;)
    start = index.at(next_source(start).layer);

  std::string cycle = fmt::format("\"{}\"", specs[start].proto.name());
  size_t layer = start;
  do {
    const std::string name = next_source(layer).layer;
    cycle += fmt::format("{} reads \"{}\"", layer == start ? "" : ", which", name);
    layer = index.at(name);
  } while (layer != start);
  FailField(specs[start].place.origin + ".srclayers",
            "the net has a cycle: {}; no layer may depend on its own output", cycle);
}

}  // namespace

void SortLayers(LayerSpecs& specs) {
  Index index;
  for (size_t i = 0; i < specs.size(); ++i) index[specs[i].proto.name()] = i;

  std::vector<size_t> waiting(specs.size());
  std::vector<std::vector<size_t>> readers(specs.size());
  std::set<std::pair<bool, size_t>> ready;  // Those without sources sort first.
  for (size_t i = 0; i < specs.size(); ++i) {
    waiting[i] = specs[i].sources.size();
    for (const SourceName& source : specs[i].sources) readers[index.at(source.layer)].push_back(i);
    if (waiting[i] == 0) ready.emplace(false, i);
  }
  LayerSpecs sorted;
  while (!ready.empty()) {
    const size_t next = ready.extract(ready.begin()).value().second;
    sorted.push_back(specs[next]);
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.emplace(true, reader);
    }
  }
  if (sorted.size() < specs.size()) ReportCycle(specs, index, waiting);
  specs = std::move(sorted);
}

}  // namespace singa
