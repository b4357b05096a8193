// Tensors of several MiB, which are saved, gathered, loaded and passed on a block at a time.

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"

namespace singa::test {
namespace {

class LargeTensors : public ClusterJob {
 protected:
  /// Its weights are channels-last, cut by rows, cut by columns, and cut by rows in several runs.
  LargeTensors() {
    WriteFile("job.conf",
              R"(train_steps: 4 updater { momentum: 0.9 learning_rate { base_lr: 0.01 } }
      neuralnet {
        layer { type: kRandomInput store_conf { shape: [130, 4, 4] batchsize: 6 std_value: 255 } }
        layer { type: kConvolution convolution_conf { num_filters: 301 kernel: 3 } }
        layer { type: kInnerProduct innerproduct_conf { num_output: 701 } }
        layer { type: kInnerProduct innerproduct_conf { num_output: 600 transpose: true } }
        layer { type: kReshape reshape_conf { shape: [2, 300] } }
        layer { type: kAttention attention_conf { num_heads: 3 } }
        layer { type: kFlatten }
        layer { type: kInnerProduct innerproduct_conf { num_output: 10 } }
        layer { type: kSoftmaxLoss } })");
  }

  /// Trains in two goes and in one, to the same bits.
  static void ExpectToResume(const std::string& cluster, const std::string& more) {
    ASSERT_TRUE(Ended(Cli("whole", cluster, more + " --overwrite"), 0));
    ASSERT_TRUE(Ended(Cli("run", cluster, more + " --overwrite --set train_steps=2"), 0));
    ASSERT_TRUE(Ended(Cli("run", cluster, more + " --resume"), 0));
    EXPECT_TRUE(WeightsOf("run/model.safetensors") == WeightsOf("whole/model.safetensors"));
    for (const std::string& name : NamesIn("run")) EXPECT_FALSE(name.starts_with(".spool"));
  }
};

TEST_F(LargeTensors, SeveralProcessesSaveAndResumeThemAsOneWorkerDoes) {
  for (const char* more : {"", "--set neuralnet.partition_dim=1"}) {
    ExpectToResume("nworkers_per_group=2", more);
    EXPECT_LT(Drift("run"), 1e-3) << more;
  }
  ExpectToResume("nworkers_per_group=2 compression=kTopK", "");
}

TEST_F(LargeTensors, AFileThatIsReadLazilyIsCheckedAndMustNotChange) {
  Train({"train_steps=1"});
  const std::string bytes = ReadFile("run/model.safetensors");
  const io::TensorFile lazy = io::ReadTensors("run/model.safetensors");
  EXPECT_TRUE(io::SerializeTensors(lazy) == bytes);
  WriteFile("run/model.safetensors", bytes + " ");
  EXPECT_TRUE(Refuses([&] { io::SerializeTensors(lazy); }, {"model.safetensors", "has changed"}));
  WriteFile("run/model.safetensors", bytes);
  Damage("run/model.safetensors");
  EXPECT_TRUE(Refuses([] { io::ReadTensors("run/model.safetensors"); }, {"checksum"}));
}

}  // namespace
}  // namespace singa::test
