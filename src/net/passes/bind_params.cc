#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/text.h"
#include "data/catalog.h"
#include "net/adapters.h"
#include "net/param_store.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

/// One parameter of one layer.
struct Use {
  const LayerState* state;
  Param* param;
  const ParamProto* proto;
  std::string origin;
  std::string name;
  bool adapter = false;
  size_t layer = 0;  ///< Its place in the net.
  Param* owner = nullptr;

  bool twin() const { return !state->place.original.empty(); }
  bool frozen() const {
    const bool trained =
        adapter || (state->place.adapts && TrainsFully(*state->context->options.lora, name));
    return (state->proto.frozen() && !trained) || proto->frozen();
  }

  template <typename Work>
  void Blame(Work work) const {
    WithinLayer(origin, state->proto.name(), work);
  }
};

class Binder {
 public:
  Binder(const OwnedLayers& layers, const NetSetup& options)
      : options_(options), store_(*options.params), first_net_(!store_.allocated()) {
    for (size_t i = 0; i < layers.size(); ++i) Collect(layers[i]->state(), i);
  }

  void Bind() {
    for (Use& use : uses_) {
      if (!use.proto->has_share_from()) use.Blame([&] { use.owner = &Own(use, use.name); });
    }
    for (Use& use : uses_) use.Blame([&] { Adopt(use, OwnerOf(use, 0)); });
    if (first_net_ && options_.phase == NetPhase::kPredict)
      RequireEnoughValues(options_.data->Weights());
    if (first_net_) store_.Allocate(options_.device, training(), options_.data->Weights());
    if (first_net_ && training()) NoticeIdleInt8();
    for (const auto& entry : declared_) {
      entry.first->Blame([&] { store_.Initialize(*entry.second, options_.seed); });
    }
    for (const Use& use : uses_) use.Blame([&] { ParamStore::Bind(*use.param, *use.owner); });
  }

 private:
  bool training() const { return options_.phase == NetPhase::kTrain; }

  /// Loading names every misfit. This comes before it, so that a wrong size in a model's job or
  /// config.json takes no more memory than its file justifies.
  void RequireEnoughValues(const io::TensorFile& file) const {
    constexpr int64_t kHarmlessElements = int64_t{1} << 24;
    if (file.tensors.empty()) return;
    int64_t lacking = 0;
    for (const auto& [use, param] : declared_) {
      const auto stored = file.tensors.find(param->name());
      const bool found = stored != file.tensors.end();
      lacking +=
          std::max<int64_t>(param->shape().elements() - (found ? stored->second.size() : 0), 0);
      if (lacking <= kHarmlessElements) continue;
      use->Blame([&] {
        Require(found, "the file has no values for {}", param->name());
        Fail("\"{}\" is [{}] in the file, but {} in the net", param->name(),
             fmt::join(stored->second.shape, ", "), param->shape());
      });
    }
  }

  void NoticeIdleInt8() const {
    const auto rounded = [&](const Param* param) { return store_.Int8Of(*param) != nullptr; };
    if (options_.on_notice && options_.device->precision() == Precision::kInt8 &&
        !options_.shapes_only && !store_.is_share() &&
        std::ranges::none_of(store_.params(), rounded))
      options_.on_notice("kInt8 changes nothing in this job, as it has no large frozen matrix");
  }

  void Collect(const LayerState& state, size_t place) {
    const LayerProto& layer = state.proto;
    const int count = static_cast<int>(state.params.size());
    RequireField(layer.param_size() <= count,
                 fmt::format("{}.param[{}]", state.place.origin, count),
                 "layer \"{}\" has {} parameters, but {} param blocks", layer.name(), count,
                 layer.param_size());
    for (int i = 0; i < count; ++i) {
      const ParamProto& proto =
          i < layer.param_size() ? layer.param(i) : ParamProto::default_instance();
      Use use{&state,
              state.params[i],
              &proto,
              fmt::format("{}.param[{}]", state.place.origin, i),
              state.ParamName(i),
              std::cmp_greater_equal(i, state.own_params()),
              place};
      RequireField(!use.twin() || !use.param->spec().carried, state.place.origin,
                   "layer \"{}\": it cannot be the same as \"{}\", which carries its state from "
                   "batch to batch",
                   layer.name(), state.place.original);
      const auto [known, fresh] = by_name_.emplace(use.name, uses_.size());
      // The copies of an unrolled layer, and those that are the same as another, have one owner.
      const LayerState* const holder = fresh ? &state : uses_[known->second].state;
      RequireField(
          fresh || (holder != &state && (use.twin() || !holder->place.original.empty() ||
                                         (state.place.time && holder->stem() == state.stem()))),
          use.origin + ".name",
          "layer \"{}\": another parameter is already named \"{}\"; to use that one, write "
          "share_from",
          layer.name(), use.name);
      uses_.push_back(std::move(use));
    }
  }

  Param& Own(const Use& use, const std::string& name) {
    if (Param* known = store_.Find(name)) return *known;
    Require(first_net_,
            "nothing trains its parameter \"{}\"; put the layer in the training net too, or write "
            "share_from",
            name);
    ParamProto proto = *use.proto;
    proto.set_lr_scale(proto.lr_scale() * use.state->place.lr_scale);
    Param& owner = store_.Declare(name, use.param->spec(), proto, use.frozen());
    declared_.emplace_back(&use, &owner);
    return owner;
  }

  Param& OwnerOf(const Use& use, size_t depth) {
    if (use.owner != nullptr) return *use.owner;
    RequireField(depth <= uses_.size(), "share_from", "its share_from leads back to itself");
    const std::string& wanted = use.proto->share_from();
    for (const std::string& scope : use.state->place.scopes) {
      const std::string name = JoinPath(scope, wanted);
      const auto found = by_name_.find(name);
      if (found != by_name_.end() && &uses_[found->second] != &use) {
        return OwnerOf(uses_[found->second], depth + 1);
      }
      if (Param* known = store_.Find(name)) return *known;
    }
    // A loaded model has no training net, and the owner may be a layer that only that net has.
    if (first_net_ && !training()) {
      store_.MarkAdopted(wanted);
      return Own(use, wanted);
    }
    std::vector<std::string> names;
    names.reserve(by_name_.size());
    for (const auto& entry : by_name_) {
      if (entry.first != use.name) names.push_back(entry.first);
    }
    FailField("share_from", "there is no parameter \"{}\" to share; {}", wanted,
              Suggest(wanted, names));
  }

  void Adopt(Use& use, Param& owner) const {
    const ParamSpec& spec = use.param->spec();
    Require(spec.shape.elements() == owner.shape().elements(),
            "its {} is {}, but the parameter \"{}\" is {}{}", spec.role, spec.shape, owner.name(),
            owner.shape(), training() ? "" : " in the training net");
    Require(spec.statistic == owner.spec().statistic,
            "its {} cannot be \"{}\": only one of them is a running statistic", spec.role,
            owner.name());
    // One that shares a parameter which is frozen by itself, or by LoRA, need not say so again.
    const bool follows = use.proto->has_share_from() &&
                         (options_.lora || (!use.frozen() && store_.IsFrozenAlone(owner)));
    Require(!training() || spec.statistic || follows || use.frozen() != owner.trainable(),
            "it shares \"{}\" with another layer, so both must be frozen or neither", owner.name());
    Require(!training() || first_net_ || spec.statistic || store_.trains(),
            "its parameters were made for evaluation; build the training net first");
    if (first_net_ && (spec.shape != owner.shape() || spec.layout != owner.spec().layout)) {
      ParamStore::MakeRowMajor(owner);
    }
    if (first_net_) store_.NoteUse(owner, use.layer);
    if (first_net_ && use.state->opaque) store_.KeepAsFloats(owner.name());
    Require(
        first_net_ || !use.state->opaque || !owner.data().defined() ||
            owner.data().dtype() == DType::kFloat32,
        "it needs \"{}\" as float32, and that is kept as bfloat16; override Define in its class",
        owner.name());
    use.owner = &owner;
  }

  const NetSetup& options_;
  ParamStore& store_;
  const bool first_net_;
  std::vector<Use> uses_;
  std::vector<std::pair<const Use*, const Param*>> declared_;
  std::map<std::string, size_t> by_name_;
};

}  // namespace

std::string ParamNameOf(const LayerProto& layer, int index, std::string_view role) {
  const bool named = index < layer.param_size() && !layer.param(index).name().empty();
  return named ? layer.param(index).name() : JoinPath(layer.name(), role);
}

void InheritParamBlocks(const LayerSpecs& training, LayerSpecs& specs) {
  std::map<std::string, const LayerProto*> by_name;
  for (const LayerSpec& spec : training) by_name[spec.proto.name()] = &spec.proto;
  for (LayerSpec& spec : specs) {
    const auto twin = by_name.find(spec.proto.name());
    if (twin != by_name.end() && twin->second->type() == spec.proto.type()) {
      *spec.proto.mutable_param() = twin->second->param();
    }
  }
}

void BindParams(const OwnedLayers& layers, const NetSetup& options) {
  Binder(layers, options).Bind();
}

}  // namespace singa
