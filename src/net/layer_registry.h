#pragma once

#include <vector>

#include "core/registry.h"
#include "singa/job.pb.h"
#include "singa/net/layer.h"

namespace singa {

struct LayerSpec;

/// How scores become probabilities.
enum class Probabilities : uint8_t {
  kNone,
  kSoftmax,
  kSigmoid,
  kPixelSoftmax,  ///< From [classes, height, width] to [height, width, classes].
};

/// All that the rest of singa knows of a type of layer. No other code asks for a type by its name.
struct LayerKind {
  LayerTraits traits;
  std::function<std::unique_ptr<Layer>()> create;

  /// What its output is, or for a loss what a model makes of its first source.
  Probabilities probabilities = Probabilities::kNone;
  bool puts_out_features = false;   ///< It is a loss whose output the next layer reads.
  bool writes_results = false;      ///< To a file.
  bool feeds_back = false;          ///< It makes its source the next batch of an input.
  bool deals_outputs = false;       ///< Each reader that names no output gets the next one.
  bool reads_earlier_copy = false;  ///< Unrolled, each copy also reads the one before it.
  bool reads_ids = false;           ///< Its source holds ids.
  bool takes_padding = false;       ///< Its second source says what in its first is padding.
  bool attends = false;             ///< It has an attention_conf.
  bool multiplies = false;          ///< Its first parameter maps features to other features.
  bool normalizes_batches = false;  ///< It is a batch norm.
  bool joins_residuals = false;     ///< A residual block ends in it.
  bool has_members = false;  ///< In training it puts out [batch, members, values] for its loss.
  /// For a layer that a batch norm can be folded into: gives it a bias, and returns whether it had
  /// one.
  bool (*add_bias)(LayerProto& layer) = nullptr;
  /// Is called once for a net that has such a layer, as soon as the blocks are unfolded.
  void (*rewrite_net)(std::vector<LayerSpec>& specs) = nullptr;
};

/// The built-in layers, by the names of their LayerType.
Registry<LayerKind>& LayerRegistry();

/// Whether the job's layer is a group of layers.
bool IsBlock(const LayerProto& proto);

/// The registry's key for a job's layer, or "kBlock". Throws FieldError if it has no type.
std::string TypeName(const LayerProto& proto);

/// Whether the job's layer is of a user's class.
bool IsUserLayer(const LayerProto& proto);

/// Throws FieldError if the type is unknown. Its `create` refers to `proto`, and throws FieldError
/// for a bad option.
LayerKind KindOf(const LayerProto& proto);

/// The same for a built-in type. Any other layer, and a block, gets a kind with all the defaults.
const LayerKind& BuiltinKindOf(const LayerProto& proto);
/// Returns the built-in type that has this property.
LayerType TypeThat(bool LayerKind::* property);

/// Sets the `type` of a layer with a user_type to what its class implies.
void SettleUserType(LayerProto& layer);

}  // namespace singa
