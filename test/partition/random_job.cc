#include "partition/random_job.h"

#include <fmt/format.h>

#include <regex>
#include <vector>

#include "core/random.h"

namespace singa::test {
namespace {

/// Writes what only the partitioned job has between < and >.
class Writer {
 public:
  Writer(uint64_t seed, int workers) : seed_(seed), workers_(workers), staged_(OneIn(4)) {}

  int Between(int low, int high) {
    return low + static_cast<int>(Philox(seed_, 0, drawn_++).a % (high - low + 1));
  }
  bool OneIn(int count) { return Between(1, count) == 1; }
  std::string AnyOf(const std::vector<std::string>& choices) {
    return choices[Between(0, static_cast<int>(choices.size()) - 1)];
  }

  std::string Images() {
    channels_ = 3;
    Convolution();
    for (int left = Between(1, 5); left > 0; --left) ImageStep();
    if (OneIn(2)) Add("type: kFlatten", channels_);
    const int width = Between(4, 9);
    Linear("kInnerProduct", width);
    Activation(width);
    if (OneIn(3)) {
      const std::string first = Linear("kInnerProduct", width, "", false);
      Activation(width);
      Linear("kInnerProduct", width, fmt::format("param {{ share_from: '{}.weight' }}", first),
             false);
    }
    if (OneIn(3)) Add("type: kBatchNorm", width);
    Linear("kInnerProduct", 5);
    Add("type: kSoftmaxLoss");
    return text_;
  }

  std::string Sequences() {
    const int heads = Between(2, 5);
    const int width = heads * Between(1, 3);
    const bool tied = OneIn(2);
    const std::string table =
        Add(fmt::format("type: kEmbedding embedding_conf {{ feature_dim: {} }}", width),
            tied ? 0 : width);
    if (OneIn(2)) Add("type: kPositionEmbedding", width);
    for (int left = Between(1, 4); left > 0; --left) SequenceStep(heads, width);
    Add(tied ? fmt::format("type: kDense innerproduct_conf {{ bias_term: false }} param {{ "
                           "share_from: '{}.weight' }}",
                           table)
             : "type: kDense",
        tied ? 0 : 5);
    Add("type: kSoftmaxLoss");
    return text_;
  }

 private:
  /// `parts` is how many workers can share its features.
  std::string Placing(int parts) {
    if (staged_) {
      if (stage_ + 1 < workers_ && OneIn(3)) ++stage_;
      return fmt::format("<location: {}>", stage_);
    }
    switch (Between(0, 9)) {
      case 0:
        return "<partition_dim: 0>";
      case 1:
        return "<partition_dim: -1>";
      case 2:
        return fmt::format("<location: {}>", Between(0, workers_ - 1));
      case 3:
      case 4:
      case 5:
      case 6:
        return parts >= workers_ ? "<partition_dim: 1>" : "";
      default:
        return "";
    }
  }

  std::string Add(const std::string& layer, int parts = 0) {
    last_ = fmt::format("l{}", ++layers_);
    text_ += fmt::format("  layer {{ name: '{}' {} {} }}\n", last_, layer, Placing(parts));
    return last_;
  }

  std::string Linear(const char* type, int outputs, const std::string& more = "",
                     bool splits = true) {
    const bool bias = !OneIn(4);
    return Add(fmt::format(
                   "type: {} innerproduct_conf {{ num_output: {} bias_term: {} transpose: {} }} {}",
                   type, outputs, bias, OneIn(3), more),
               splits ? outputs : 0);
  }

  void Activation(int parts) {
    Add(AnyOf({"type: kReLU", "type: kTanh", "type: kGELU",
               "type: kDropout dropout_conf { dropout_ratio: 0.3 }"}),
        parts);
  }

  std::string Convolution(int filters = 0, const std::string& more = "") {
    const int groups = filters == 0 && OneIn(3) ? channels_ : 1;
    if (filters == 0)
      filters = groups > 1 ? groups * Between(1, groups > 6 ? 1 : 2) : Between(2, 7);
    channels_ = filters;
    const std::string frozen = layers_ > 0 && OneIn(8) ? "frozen: true" : "";
    return Add(fmt::format("type: kConvolution convolution_conf {{ num_filters: {} groups: {} "
                           "kernel: 3 pad: 1 }} {} {}",
                           filters, groups, frozen, more),
               groups > 1 ? groups : filters);
  }

  void ImageStep() {
    const std::string before = last_;
    const int channels = channels_;
    switch (Between(0, 7)) {
      case 0:
        Convolution();
        break;
      case 1:
        Add("type: kBatchNorm", channels);
        Add("type: kReLU", channels);
        break;
      case 2:
        Add(AnyOf({"type: kPooling pooling_conf { pool: AVG kernel: 2 stride: 1 pad: 1 }",
                   "type: kPooling pooling_conf { kernel: 3 stride: 1 pad: 1 }"}),
            channels);
        break;
      case 3:
        Add("type: kLRN lrn_conf { local_size: 3 }");
        break;
      case 4:  // A residual block, which is fused where its layers are together.
        Convolution(channels);
        Add(fmt::format("type: kAdd srclayers: ['{}', '{}']", Add("type: kBatchNorm", channels),
                        before),
            channels);
        Add("type: kReLU", channels);
        break;
      case 5: {
        const std::string left = Convolution(2);
        const std::string right = Convolution(5, fmt::format("srclayers: '{}'", before));
        Add(fmt::format("type: kConcate concate_conf {{ concate_dim: 1 }} srclayers: ['{}', '{}']",
                        left, right));
        channels_ = 7;
        break;
      }
      case 6:  // A gate with one channel, which every part needs whole.
        Add(fmt::format("type: kMultiply srclayers: ['{}', '{}']", before, Convolution(1)),
            channels);
        channels_ = channels;
        break;
      default:
        Activation(channels);
    }
  }

  void SequenceStep(int heads, int width) {
    const std::string before = last_;
    if (OneIn(2)) Add(AnyOf({"type: kLayerNorm", "type: kRMSNorm"}));
    const int kind = Between(0, 4);
    if (kind < 2) {
      const bool bias = !OneIn(4);
      Add(fmt::format("type: kAttention attention_conf {{ num_heads: {} causal: true "
                      "dropout_ratio: 0.2 bias_term: {} transpose: {} }}",
                      heads, bias, OneIn(3)),
          heads);
    } else if (kind < 4) {
      const int hidden = Between(4, 11);
      Linear("kDense", hidden);
      Activation(hidden);
      Linear("kDense", width);
    } else {
      Add(fmt::format("type: kLSTM recurrent_conf {{ hidden_size: {} }}", width));
    }
    Add(fmt::format("type: kAdd srclayers: ['{}', '{}']", before, last_), width);
  }

  uint64_t seed_;
  uint64_t drawn_ = 0;
  int workers_;
  bool staged_;  // Every layer has a location, and none an earlier one than the last.
  int stage_ = 0;
  int layers_ = 0;
  int channels_ = 0;
  std::string text_, last_;
};

}  // namespace

RandomJob::RandomJob(uint64_t seed, int workers) {
  Writer writer(seed, workers);
  const bool images = writer.Between(0, 4) < 3;
  const std::string layers = images ? writer.Images() : writer.Sequences();
  const int rows = writer.Between(5, 7);
  const int micro_batches = writer.Between(1, 4);
  const int accumulate = writer.Between(1, 2);
  const std::string whole_net =
      writer.AnyOf({"", "", "partition_dim: 1", "partition_dim: -1", "auto_partition: true"});
  const std::string clip = writer.AnyOf({"", "clip_norm: 0.3"});
  const std::string cluster =
      writer.AnyOf({"", "bucket_kib: 1", "exchange: kServers", "nservers_per_group: 3"});

  const auto job = [&](int batch, int batches, const std::string& rest) {
    const auto input = [&](const char* phase, int size, int samples) {
      return fmt::format(
          "  layer {{ name: 'data' type: kRandomInput include: {} random_conf {{ num_classes: 5 "
          "num_samples: {} {} }}\n"
          "          store_conf {{ batchsize: {} shape: {} }} }}\n",
          phase, samples, images ? "values: kReals low: -1" : "values: kTokens", size,
          images ? "[3, 5, 4]" : "6");
    };
    // The last test batch has fewer samples than there are workers.
    return fmt::format(
        "seed: {} train_steps: 4 disp_freq: 2\n"
        "updater {{ momentum: 0.9 weight_decay: 0.01 accumulate: {} {} learning_rate {{ base_lr: "
        "0.05 }} }}\n"
        "neuralnet {{\n{}{}{}}}\n",
        seed, batches, clip, input("kTrain", batch, 50), input("kTest", 5, 11), rest);
  };
  plain =
      job(rows, accumulate * micro_batches, std::regex_replace(layers, std::regex("<[^>]*>"), ""));
  partitioned = job(rows * micro_batches, accumulate,
                    std::regex_replace(layers, std::regex("[<>]"), "") +
                        fmt::format("  micro_batches: {} {}\n", micro_batches, whole_net)) +
                fmt::format("cluster {{ {} hardware {{ latency_us: 0 gflops: 10 }} }}\n", cluster);
}

}  // namespace singa::test
