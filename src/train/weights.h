#pragma once

// Moving named tensors between devices and a safetensors file, which always has whole ones.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "net/partition/sharding.h"
#include "net/shard/piece.h"

namespace singa {

class ParamStore;
class UpdateParts;
namespace comm {
class Collective;
}

/// What one worker has of a tensor.
struct Held {
  Tensor tensor;  ///< Undefined if it has nothing.
  Shape whole;
  Sharding sharding = {};
  int worker = 0;
  std::optional<Piece> piece = {};  ///< If workers shard it. `tensor` is then its elements.

  bool is_whole() const { return sharding.kind == Sharding::Kind::kCopies && !piece; }
  /// Takes its part of the whole tensor's values.
  void Assign(std::span<const float> values) const;
  /// Cuts it into runs of rows of about 1 MiB, in their order. Every worker gets the same runs.
  std::vector<Held> Blocks() const;
};

/// Every worker of a group has the same names.
using NamedTensors = std::map<std::string, Held>;

NamedTensors ValuesOf(const ParamStore& params);
/// Without the state that is carried from batch to batch.
NamedTensors WeightsOf(const ParamStore& params);
/// The parts of a buffer that is laid out as the trainable values or this worker's shards of them,
/// named "<parameter><suffix>".
NamedTensors ViewsIn(const Tensor& flat, const ParamStore& params, const std::string& suffix);
/// What the updater remembers, by the names of Updater::state.
NamedTensors StateOf(const UpdateParts& updater, const ParamStore& params);

/// Puts together those of which the workers have only parts. All of them call it, and the first
/// gets the result, which but for a few MiB waits in a file without a name in `folder`.
void GatherTensors(comm::Collective& group, const NamedTensors& tensors, const io::Path& folder,
                   io::TensorFile& gathered);

/// Returns a tensor as a file has it. Nothing is copied: it has the values of when it is read.
io::StoredTensor StoreLive(const Tensor& tensor);

/// Adds the tensors to `file`, each in row-major order. Those in parts come from `gathered`, and
/// the others from StoreLive.
void StoreTensors(const NamedTensors& tensors, io::TensorFile& file,
                  const io::TensorFile& gathered = {});

struct LoadSummary {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  ///< Not in the file.
  std::vector<std::string> unused;   ///< Only in the file.
};

/// Copies what the file has into the tensors of the same names. Throws InputError, starting with
/// `source`, if a shape or type does not fit or a value is NaN.
LoadSummary LoadTensors(const io::TensorFile& file, const std::string& source,
                        const NamedTensors& tensors);

/// The first of the job's parameters that has an infinity or a NaN in the file, or null.
const Param* FindNonFinite(const io::TensorFile& file, const ParamStore& params);

}  // namespace singa
