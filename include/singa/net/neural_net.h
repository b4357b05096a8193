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

class NetProto;
struct NetSetup;
class Tallies;

enum class NetPhase : uint8_t {
  kTrain,
  kValidation,
  kTest,
  kPredict,  ///< The test net, cut down to what its main output needs, and without data.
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

  /// Off switches for folding layers together, and for reusing the memory of dead tensors.
  bool fuse = true;
  bool reuse_memory = true;
  /// Layers whose outputs and gradients can be read after a step. An output that no layer reads
  /// always can.
  std::vector<std::string> keep = {};
  /// Hears of a layer that is slow on this device.
  NoticeCallback on_notice = {};
  /// Layers of a training net whose grad() is wanted although no parameter lies before them, such
  /// as inputs. They are kept. An input's gradient is by its values after standardising.
  std::vector<std::string> input_gradients = {};
  /// Layers of a training net whose gradients come from BackwardFrom. They are kept.
  std::vector<std::string> output_gradients = {};
};

/// Which batch a net works on.
struct BatchPosition {
  int64_t step = 0;          ///< Keys the random numbers.
  int64_t first_sample = 0;  ///< How many samples of the stream come before the step's first.
  int64_t micro_batch = 0;   ///< Which of the step's batches.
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
  NeuralNet(const NetProto& proto, const NetOptions& options);
  NeuralNet(const NeuralNet&) = delete;
  NeuralNet& operator=(const NeuralNet&) = delete;
  ~NeuralNet();

  /// The same graph and parameters for another batch size.
  std::unique_ptr<NeuralNet> WithBatchSize(int64_t batch_size) const;
  /// The net of another phase, which shares this one's parameters and open files. A `batch_size` of
  /// 0 means that of the phase's inputs, and `keep` is as in NetOptions.
  std::unique_ptr<NeuralNet> ForPhase(NetPhase phase, int64_t batch_size = 0,
                                      std::vector<std::string> keep = {}) const;

  /// As given, with the device filled in.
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
  /// Instead, copies a batch, in row-major order, to the input of that name or else the first.
  /// `step` keys the random numbers.
  ///
  /// The batch may have fewer rows than the net was built for, as the last of an epoch has. The net
  /// then switches to other layers of that size, so ask for a layer or its data after each Feed.
  void Feed(int64_t step, std::span<const float> samples, std::span<const float> labels = {},
            std::string_view input = {});
  void Forward(bool training);
  /// Once after each Forward. Sets the parameters' gradients, or adds to them after a step's first
  /// micro-batch or with Write::kAdd.
  void Backward(Write write = Write::kOverwrite);
  /// The same, with a gradient for each of NetOptions::output_gradients, in its layer's shape. One
  /// from another Device is copied through the host. Any losses of the net add their own.
  void BackwardFrom(const std::vector<Tensor>& gradients, Write write = Write::kOverwrite);

  // Internal.
  NeuralNet(const NetProto& proto, const NetSetup& given);
  const NetSetup& setup() const;
  Tallies& tallies() const;
  /// Before the first batch: has frozen layers run once for each sample, if that is exact and pays.
  void CacheFrozenLayers(size_t most_bytes);

 private:
  struct State;

  /// Makes the layers for so many rows the resident ones.
  void Resize(int64_t rows);

  std::unique_ptr<State> state_;
  std::unique_ptr<State> idle_;  // The other of the full size and the last shorter one, or null.
};

}  // namespace singa
