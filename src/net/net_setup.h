#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "net/shard/shard_request.h"
#include "singa/net/neural_net.h"

namespace singa {

class DataCatalog;
struct DecodeState;
class LoraProto;
class ParamStore;
struct Partitioning;
namespace ops {
class Reducer;
}

/// Which samples are one net's, where several work through the same data.
struct BatchShare {
  /// The workers of a group each take a run of rows from every batch, as evenly as can be.
  int worker = 0;
  int workers = 1;
  /// Groups take turns at the stream of samples, a step's worth each.
  int group = 0;
  int groups = 1;
  /// Whether batch norm takes its statistics from the group's whole batch.
  bool synchronized = true;

  /// The first of a worker's rows. With `workers` for `index`, their end.
  int64_t FirstRow(int64_t batch_size, int index) const { return batch_size * index / workers; }
};

/// All that a net is built with: what a user can choose, and what only the library does.
struct NetSetup : NetOptions {
  /// Whether the micro-batches are parts of the job's batch, which a layer that mixes samples
  /// cannot accept.
  bool batches_are_cut = false;
  /// Whether no code of a user's can see the net, so that a loss need not compute an output that
  /// no layer reads.
  bool omits_results = false;
  /// Whether it may also leave out the padding of rows of text, and the scores without labels.
  bool pack = false;
  /// Null unless the net trains adapters.
  std::shared_ptr<const LoraProto> lora = {};
  BatchShare share = {};
  /// For the store of parameters, if the net makes that.
  ShardRequest shard = {};
  /// Adds up over the workers of the group. It must outlive the net.
  ops::Reducer* reducer = nullptr;

  /// For a gradient check: plans one for the samples and for every output, whether or not it is
  /// needed.
  bool all_gradients = false;
  /// Lets output layers write their files. Of a group's workers, only the first does.
  bool write_outputs = false;
  /// For a model: the layers or blocks to compute, instead of its main layer. The net sets `keep`
  /// to the layer that stands for each.
  std::vector<std::string> outputs = {};
  /// For kPredict: pads a field that varies to this length, by the name "input:field", where its
  /// fitted one is shorter.
  std::map<std::string, int64_t> lengths = {};
  /// Makes no plans and no activations, for a net that is only to be looked at.
  bool shapes_only = false;

  /// Taken from another net's setup(), these share its parameters and its open files. The net makes
  /// those that are null.
  std::shared_ptr<ParamStore> params = {};
  std::shared_ptr<DataCatalog> data = {};
  /// What the nets that generate one text share.
  std::shared_ptr<DecodeState> decode_state = {};
  /// The same for the nets of a worker that has only a part of the model. Without it, a net ignores
  /// `partition_dim` and `location`, and workers share its samples.
  std::shared_ptr<Partitioning> partitioning = {};
};

}  // namespace singa
