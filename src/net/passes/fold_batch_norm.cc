#include <algorithm>
#include <map>
#include <set>

#include "net/passes/passes.h"

namespace singa {
namespace {

Fold FoldOf(const LayerProto& head, const LayerProto& norm) {
  return {.weight = ParamNameOf(head, 0, "weight"),
          .bias = ParamNameOf(head, 1, "bias"),
          .transposed = head.innerproduct_conf().transpose(),
          .scale = ParamNameOf(norm, 0, "weight"),
          .shift = ParamNameOf(norm, 1, "bias"),
          .mean = ParamNameOf(norm, 2, "running_mean"),
          .variance = ParamNameOf(norm, 3, "running_var"),
          .epsilon = norm.batchnorm_conf().epsilon()};
}

bool Borrows(const LayerProto& layer) {
  return std::ranges::any_of(layer.param(), &ParamProto::has_share_from);
}

/// A name is looked up in the blocks around its writer, so any that it could mean counts.
bool Lends(const Fold& fold, const std::vector<std::string>& borrowed) {
  return std::ranges::any_of(borrowed, [&](const std::string& wanted) {
    return std::ranges::any_of(
        std::array{&fold.weight, &fold.bias, &fold.scale, &fold.shift, &fold.mean, &fold.variance},
        [&](const std::string* name) { return name->ends_with(wanted); });
  });
}

}  // namespace

std::vector<Fold> FoldBatchNorms(LayerSpecs& specs, std::span<const std::string> results) {
  std::map<std::string, LayerSpec*> by_name;
  std::map<std::string, int> readers;
  std::vector<std::string> borrowed;
  std::set<std::string> spared(results.begin(), results.end());
  for (LayerSpec& spec : specs) {
    if (!spec.place.original.empty()) spared.insert({spec.place.original, spec.proto.name()});
    by_name[spec.proto.name()] = &spec;
    for (const SourceName& source : spec.sources) ++readers[source.layer];
    for (const ParamProto& param : spec.proto.param()) {
      if (param.has_share_from()) borrowed.push_back(param.share_from());
    }
  }

  std::vector<Fold> folds;
  std::map<std::string, std::string> heads;  // By the batch norm that each replaces.
  for (const LayerSpec& spec : specs) {
    if (!BuiltinKindOf(spec.proto).normalizes_batches || spec.sources.size() != 1 ||
        spec.place.time)
      continue;
    LayerProto& head = by_name.at(spec.sources.front().layer)->proto;
    const auto add_bias = BuiltinKindOf(head).add_bias;
    Fold fold = FoldOf(head, spec.proto);
    if (add_bias == nullptr || readers[head.name()] != 1 || by_name.at(head.name())->place.time ||
        readers[spec.proto.name()] == 0 || Borrows(head) || Borrows(spec.proto) ||
        Lends(fold, borrowed) || spared.contains(head.name()) ||
        spared.contains(spec.proto.name())) {
      continue;
    }
    fold.had_bias = add_bias(head);
    heads[spec.proto.name()] = head.name();
    folds.push_back(fold);
  }

  std::erase_if(specs, [&](const LayerSpec& spec) { return heads.contains(spec.proto.name()); });
  for (LayerSpec& spec : specs) {
    for (SourceName& source : spec.sources) {
      if (heads.contains(source.layer)) source.layer = heads.at(source.layer);
    }
  }
  return folds;
}

}  // namespace singa
