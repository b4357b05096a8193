#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/export.h"
#include "singa/net/layer.h"

namespace singa {

class DataCatalog;
struct Decoding;
class NetProto;
class ParamStore;
struct Partitioning;
namespace ops {
class Reducer;
}

enum class NetPhase : uint8_t {
  kTrain,
  kValidation,
  kTest,
  kPredict,  ///< The test net, cut down to what its main output needs, and without data.
};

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

struct NetOptions {
  NetPhase phase = NetPhase::kTrain;
  /// Null means Device::Open().
  std::shared_ptr<Device> device = {};
  uint64_t seed = 0;
  /// Replaces the inputs' batchsize, unless it is 0.
  int64_t batch_size = 0;
  /// How many batches make one step. Their gradients add up to that of one large batch.
  int64_t micro_batches = 1;
  /// Whether those are parts of the job's batch, which a layer that mixes samples cannot accept.
  bool batches_are_cut = false;
  BatchShare share = {};
  /// Adds up over the workers of the group. It must outlive the net.
  ops::Reducer* reducer = nullptr;

  /// Off switches for folding layers together, and for reusing the memory of dead tensors.
  bool fuse = true;
  bool share_memory = true;
  /// Layers whose outputs and gradients can be read after a step. Those that nothing reads always
  /// can.
  std::vector<std::string> keep = {};

  /// For a gradient check: plans one for the samples and for every output, whether or not it is
  /// needed.
  bool all_gradients = false;
  /// Lets output layers write their files. Of a group's workers, only the first does.
  bool write_outputs = false;
  /// Hears of a layer that is slow on this device.
  NoticeCallback on_notice = {};

  /// Makes no plans and no activations, for a net that is only to be looked at.
  bool shapes_only = false;

  /// Taken from another net's options(), these share its parameters and its open files.
  std::shared_ptr<ParamStore> params = {};
  std::shared_ptr<DataCatalog> data = {};
  /// What the nets that generate one text share. Its type is private to the library.
  std::shared_ptr<Decoding> decoding = {};
  /// The same for the nets of a worker that has only a part of the model. Without it, a net ignores
  /// `partition_dim` and `location`, and workers share its samples.
  std::shared_ptr<Partitioning> partitioning = {};
};

/// Which batch a net works on.
struct BatchPosition {
  int64_t step = 0;          ///< Keys the random numbers.
  int64_t first_sample = 0;  ///< How many samples of the stream come before the step's first.
  int64_t micro_batch = 0;   ///< Which of the step's batches.
};

/// A mean, kept as its two halves so that batches of any size can be combined.
struct Tally {
  float sum = 0;
  float count = 0;
};

struct MetricInfo {
  const Layer* layer;
  std::string name;

  /// Whether training minimises it: it is a loss, and has a weight.
  bool IsObjective() const { return name == "loss" && layer->loss_weight() != 0; }
};

/// One instance of a graph of layers: for one phase and one batch size.
///
/// It owns its layers, plans and activations, and borrows its parameters, so many nets can coexist.
/// Once built, a step allocates nothing, except that the first few find the memory for the
/// operations of users' layers. One thread at a time may use a net. A call that does not fit throws
/// InputError.
class SINGA_API NeuralNet {
 public:
  /// `proto` is as Job leaves it; NetBuilder needs none. Throws FieldError, with a path within
  /// `proto`, or OutOfMemoryError.
  NeuralNet(const NetProto& proto, NetOptions options);
  NeuralNet(const NeuralNet&) = delete;
  NeuralNet& operator=(const NeuralNet&) = delete;
  ~NeuralNet();

  /// The same graph and parameters for another batch size.
  std::unique_ptr<NeuralNet> WithBatchSize(int64_t batch_size) const;

  /// As given, with the device, parameters and data filled in.
  const NetOptions& options() const;
  /// In the order in which they run. A partitioned net has this worker's, with their bridges.
  std::span<Layer* const> layers() const;
  /// Throws InputError if there is none, which includes one that is fused and not kept.
  Layer& layer(std::string_view name) const;
  /// Each parameter of the job once, as far as this worker holds it.
  std::span<Param* const> params() const;
  /// That of the whole group, of which the layers see this net's share. 0 without inputs.
  int64_t batch_size() const;
  int64_t num_samples() const;
  /// The memory that activations, their gradients and workspaces share.
  size_t arena_bytes() const;
  /// That which the operations of users' layers have needed so far.
  size_t temporary_bytes() const;

  /// Makes a batch of the inputs' data the resident one, for any number of passes.
  void LoadBatch(const BatchPosition& position);
  /// Instead, copies a whole batch, in row-major order, to the input of that name or else the
  /// first. `step` keys the random numbers.
  void Feed(int64_t step, std::span<const float> samples, std::span<const float> labels = {},
            std::string_view input = {});
  void Forward(bool training);
  /// Once after each Forward. Sets the parameters' gradients, or adds to them after a step's first
  /// micro-batch.
  void Backward();

  /// The passes a layer at a time, for a caller that has work to do in between.
  static void ForwardLayer(Layer& layer, bool training);
  /// Returns the parameters to which no later layer of this pass adds.
  static std::span<Param* const> BackwardLayer(Layer& layer);

  std::span<const MetricInfo> metrics() const;
  /// Float [2 * metrics]: the last Forward's tallies, on the device.
  const Tensor& tallies() const;
  /// Waits for them, and copies them to the host. They last until the next call.
  std::span<const Tally> ReadTallies();

  /// Runs all of Forward, with a check after each layer. Returns the first layer whose parameters,
  /// outputs or metrics are not finite, or null.
  const Layer* FindNonFinite(bool training);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace singa
