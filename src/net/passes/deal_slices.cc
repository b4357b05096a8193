#include <map>

#include "net/passes/passes.h"

namespace singa {

void DealSlices(Blueprint& blueprint) {
  std::map<std::string, size_t> next_part;
  for (LayerSpec& spec : blueprint) {
    for (SourceName& source : spec.sources) {
      const auto slice = next_part.find(source.layer);
      if (slice != next_part.end() && source.output.empty()) {
        source.output = std::to_string(slice->second++);
      }
    }
    if (spec.proto.type() == kSlice) next_part[spec.proto.name()] = 0;
  }
}

}  // namespace singa
