#include <ranges>
#include <set>

#include "net/layer_registry.h"
#include "net/passes/passes.h"

namespace singa {

void MarkResults(LayerSpecs& specs) {
  std::set<std::string> read;
  std::set<std::string> read_exactly;
  for (LayerSpec& spec : std::views::reverse(specs)) {
    const std::string& name = spec.proto.name();
    const LayerKind kind = KindOf(spec.proto);
    const std::optional<DType> dtype = WithinLayer(spec.origin, name, kind.create)->mixed_dtype();
    spec.result = kind.traits.role == LayerRole::kNeuron &&
                  (read_exactly.contains(name) || !read.contains(name));
    const bool passes_on = spec.result && !dtype;
    const bool measures = kind.traits.role != LayerRole::kNeuron && dtype == DType::kFloat32 &&
                          !kind.traits.reads_scores;
    for (const SourceName& source : spec.sources) {
      read.insert(source.layer);
      if (passes_on || measures) read_exactly.insert(source.layer);
    }
  }
}

}  // namespace singa
