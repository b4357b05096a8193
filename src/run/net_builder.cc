#include "singa/job/net_builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"
#include "io/durable.h"
#include "io/prototxt/prototxt.h"
#include "io/prototxt/user_conf.h"
#include "net/field_rules.h"
#include "net/net_setup.h"
#include "run/training.h"
#include "weights/model_file.h"

namespace singa {
namespace {

/// Gives an input its shapes, and nothing to read.
class Placeholder final : public DataSource {
 public:
  explicit Placeholder(const Info& info) : info_(info) {}

  Info Open() override { return info_; }
  void ReadSample(int64_t /*index*/, std::span<float> /*values*/) const override {
    Fail("this input has no data to load; give it each batch with NeuralNet::Feed");
  }
  void ReadLabel(int64_t /*index*/, std::span<float> values) const override {
    std::ranges::fill(values, 0.0F);
  }

 private:
  Info info_;
};

}  // namespace

NetBuilder& NetBuilder::Input(const std::string& name, const Shape& samples,
                              const std::optional<Shape>& labels) {
  DataSource::Info info{.size = 1, .sample = samples.Sample()};
  if (labels) {
    info.label = labels->Sample();
    Require((*labels)[0] == samples[0], "the samples {} and the labels {} must have as many rows",
            samples, *labels);
  }
  return Input(name, std::make_shared<Placeholder>(info), samples[0]);
}

NetBuilder& NetBuilder::Input(const std::string& name, std::shared_ptr<DataSource> data,
                              int64_t batch_size) {
  Require(data != nullptr && !name.empty(), "an input needs a name and a data source");
  Add(fmt::format("name: {} type: kUserInput store_conf {{ batchsize: {} }}", io::Quoted(name),
                  batch_size));
  data_.emplace_back(name, std::move(data));
  return *this;
}

NetBuilder& NetBuilder::Add(const std::string& description) {
  LayerProto layer;
  ParsePart(description, layer);
  layers_ += fmt::format("layer {{ {} }}\n", io::PrintPrototxt(layer));
  return *this;
}

NetBuilder& NetBuilder::Weights(const std::filesystem::path& path, const std::string& rules) {
  WeightsProto conf;
  WeightsProto more;
  ParsePart(weight_rules_, conf);
  ParsePart(rules, more);
  conf.MergeFrom(more);
  weight_files_ += fmt::format("checkpoint_path: {}\n", io::Quoted(path.string()));
  weight_rules_ = io::PrintPrototxt(conf);
  return *this;
}

Job NetBuilder::ToJob() const {
  const std::string rules =
      weight_rules_.empty() ? "" : fmt::format("weights_conf {{ {} }}", weight_rules_);
  Job job = Job::FromString(fmt::format("neuralnet {{ {} }}\n{}{}", layers_, weight_files_, rules),
                            {}, "");
  for (const auto& [name, data] : data_) job = job.WithData(name, data);
  return job;
}

std::unique_ptr<NeuralNet> NetBuilder::Build(const NetOptions& options) const {
  return Build(NetSetup{options});
}

std::unique_ptr<NeuralNet> NetBuilder::Build(const NetSetup& given) const {
  const Job job = ToJob();
  NetSetup setup = given;
  setup.data = CatalogOf(job);
  auto net = std::make_unique<NeuralNet>(job.proto().neuralnet(), setup);
  LoadFirstWeights(job, *net, given.on_notice ? given.on_notice : [](const std::string&) {});
  return net;
}

void NetBuilder::Save(const NeuralNet& net, const std::filesystem::path& path) const {
  Require(net.options().phase == NetPhase::kTrain,
          "save the training net, which has every parameter");
  int64_t step = 0;
  for (const Param* param : net.params()) step = std::max(step, param->version());
  io::WriteUsersFile(
      path, io::StreamTensors(FinishModelFile(StartModelFile(ToJob().proto(), net), net, step)));
}

std::unique_ptr<Updater> MakeUpdater(const std::string& description, const NeuralNet& train_net,
                                     const StepRange& steps) {
  UpdaterProto proto;
  ParsePart(description, proto);
  const LRGenProto& rate = proto.learning_rate();
  Require(rate.type() != kCosine || rate.cosine_conf().has_steps() || steps.end > 0,
          "`{}`: kCosine needs to know the last step; give it in the StepRange", description);
  Require(rate.type() != kStep || rate.step_conf().has_gamma() || steps.end > 0,
          "`{}`: kStep needs a gamma in step_conf, or the last step in the StepRange", description);
  Require(proto.accumulate() == train_net.options().micro_batches || !proto.has_accumulate(),
          "`{}`: to accumulate, build the net with NetOptions::micro_batches", description);
  return std::make_unique<Updater>(proto, train_net, steps);
}

}  // namespace singa
