#include <map>

#include "net/passes/passes.h"

namespace singa {

void DealSlices(LayerSpecs& specs) {
  // For each slice, the part of each reference. A residual block reads its one reference twice.
  std::map<std::string, std::map<std::string, size_t>> parts;
  for (LayerSpec& spec : specs) {
    for (SourceName& source : spec.sources) {
      const auto slice = parts.find(source.layer);
      if (slice == parts.end() || !source.output.empty()) continue;
      RequireField(!spec.phased, spec.place.origin + ".srclayers",
                   "layer \"{}\" is only in some phases, so taking the next part of a slice would "
                   "shift the others; name the part of each reader, as in \"{}:0\"",
                   spec.proto.name(), source.layer);
      auto& dealt = slice->second;
      source.output = std::to_string(dealt.try_emplace(source.origin, dealt.size()).first->second);
    }
    if (BuiltinKindOf(spec.proto).deals_outputs) parts.try_emplace(spec.proto.name());
  }
}

}  // namespace singa
