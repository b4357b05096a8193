#include <map>

#include "net/passes/passes.h"

namespace singa {
namespace {

class Unroller {
 public:
  Unroller(const LayerSpecs& specs, int64_t length) {
    size_t total = 0;
    for (const LayerSpec& spec : specs) {
      const LayerProto& layer = spec.proto;
      RequireField(!IsInput(layer) || layer.unroll_len() == 1, spec.place.origin + ".unroll_len",
                   "layer \"{}\": an input has one copy, and puts out the whole sequence",
                   layer.name());
      total += lengths_[layer.name()] =
          IsInput(layer) || layer.has_unroll_len() ? layer.unroll_len() : length;
      RequireField(total <= kMaxLayers, spec.place.origin,
                   "unrolled, the net has more than {} layers", kMaxLayers);
      RequireField(
          std::max(layer.unroll_conn_type_size(), layer.shift_size()) <= std::ssize(spec.sources),
          spec.place.origin,
          "layer \"{}\": unroll_conn_type and shift go with the sources, of which it has {}",
          layer.name(), spec.sources.size());
    }
  }

  /// A copy that is left without a source has nothing to compute, and is left out.
  void AddCopies(const LayerSpec& spec, LayerSpecs& copies) {
    const std::string& name = spec.proto.name();
    for (int64_t time = 0; time < lengths_.at(name); ++time) {
      LayerSpec copy = spec;
      copy.proto.set_name(NameOf(name, time));
      if (lengths_.at(name) > 1) copy.place.time = time;
      copy.sources.clear();
      for (int i = 0; i < std::ssize(spec.sources); ++i) Connect(spec, i, time, copy.sources);
      if (copy.sources.empty() && !spec.sources.empty()) continue;
      if (BuiltinKindOf(spec.proto).reads_earlier_copy && time > 0)
        copy.sources.push_back({NameOf(name, time - 1), "", spec.place.origin});
      copies.push_back(std::move(copy));
    }
  }

 private:
  std::string NameOf(const std::string& layer, int64_t time) const {
    return lengths_.at(layer) > 1 ? fmt::format("{}#{}", time, layer) : layer;
  }

  void Connect(const LayerSpec& spec, int index, int64_t time,
               std::vector<SourceName>& sources) const {
    const LayerProto& layer = spec.proto;
    const SourceName& source = spec.sources[index];
    const int64_t length = lengths_.at(source.layer);
    const auto read = [&](int64_t copy) {
      sources.push_back({NameOf(source.layer, copy), source.output, source.origin});
    };
    const int64_t shifted = time - (index < layer.shift_size() ? layer.shift(index) : 0);
    switch (index < layer.unroll_conn_type_size() ? layer.unroll_conn_type(index)
                                                  : kUnrollOneToOne) {
      case kUnrollOneToOne:
        RequireField(shifted < length || length == 1, source.origin,
                     "layer \"{}\": its copy {} would read copy {} of \"{}\", which has {}",
                     layer.name(), time, shifted, source.layer, length);
        if (shifted >= 0) read(shifted);
        break;
      case kUnrollOneToAll:
        for (int64_t copy = 0; copy < length; ++copy) read(copy);
        break;
      case kUnrollFirstToLast:
        if (time == 0) read(length - 1);
        break;
      case kUnrollCustomized:
        break;
    }
  }

  std::map<std::string, int64_t> lengths_;
};

}  // namespace

void Unroll(LayerSpecs& specs, int64_t length) {
  Unroller unroller(specs, length);
  LayerSpecs copies;
  for (const LayerSpec& spec : specs) unroller.AddCopies(spec, copies);

  std::map<std::string, bool> exists;
  for (const LayerSpec& copy : copies) exists[copy.proto.name()] = true;
  for (const LayerSpec& copy : copies) {
    for (const SourceName& source : copy.sources) {
      RequireField(exists[source.layer], source.origin,
                   "layer \"{}\": it reads \"{}\", which its unroll_conn_type or shift leaves "
                   "without a source",
                   copy.proto.name(), source.layer);
    }
  }
  specs = std::move(copies);
}

}  // namespace singa
