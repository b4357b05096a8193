// Jobs, checkpoints and command lines of SINGA 0.1 to 0.3.

#include "job/old_jobs.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "io/formats/kvfile.h"
#include "io/formats/safetensors.h"
#include "singa/job/model.h"
#include "singa/record.pb.h"
#include "support/command.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

Floats Stored(const fs::path& folder, const std::string& name) {
  return io::ReadTensors(folder / "model.safetensors").tensors.at(name).ToFloats();
}

struct OldBlob {
  std::string name;
  std::vector<int> shape;
  float value;
  int version = 7;
};

void WriteOldCheckpoint(const fs::path& path, const std::vector<OldBlob>& blobs) {
  BlobProtos file;
  for (const OldBlob& each : blobs) {
    file.add_name(each.name);
    file.add_version(each.version);
    BlobProtos::Blob& blob = *file.add_blob();
    int count = 1;
    for (const int size : each.shape) {
      blob.add_shape(size);
      count *= size;
    }
    blob.mutable_data()->Resize(count, each.value);
  }
  WriteFile(path, file.SerializeAsString());
}

TEST_F(OldJobs, ClassifiersLearnUnchanged) {
  for (const std::string name : {"mlp", "lenet", "cifar", "alexnet"}) {
    SCOPED_TRACE(name);
    Train(name);
    EXPECT_LT(First("accuracy"), 0.8);
    EXPECT_EQ(Last("accuracy"), 1);
    EXPECT_EQ(Split(notices).size(), name == "cifar" || name == "alexnet" ? 1U : 0U) << notices;
    EXPECT_EQ(Model::Load(name).Test().Find("accuracy"), 1);
  }
}

TEST_F(OldJobs, RbmsStackIntoAnAutoEncoder) {
  Train("rbm1");
  EXPECT_LT(Last("loss"), First("loss") / 3);
  Train("rbm2");
  EXPECT_LT(Last("loss"), First("loss"));
  EXPECT_EQ(Stored("rbm2", "w1"), Stored("rbm1", "w1")) << "the layers below are frozen";
  EXPECT_EQ(Model::Load("rbm2").output_size(), 4);
  Train("autoencoder", {"checkpoint_path="});
  const double untrained = First("loss");
  Train("autoencoder");
  EXPECT_EQ(notices, "");
  EXPECT_LT(First("loss"), untrained / 1.5);
  EXPECT_LT(Last("loss"), First("loss"));
  EXPECT_TRUE(Refuses([&] { Train("rbm1", {"train_one_batch.alg=kBP"}); }, {"kCD trains RBMs"}));
}

TEST_F(OldJobs, AnUnrolledGruLearnsItsTextAndWritesIt) {
  const Outcome trained = Singa("-conf char_gru.conf");
  ASSERT_EQ(trained.status, 0) << trained.err;
  const Outcome sampled = Singa("-test -conf char_sample.conf");
  EXPECT_EQ(sampled.status, 0) << sampled.err;
  EXPECT_EQ(sampled.out.size(), 10U);
  EXPECT_TRUE(Says("abcdeabcdeabcde", {sampled.out}));
}

TEST_F(OldJobs, WorkersTrainAndWriteTheSame) {
  for (const std::string name : {"rbm1", "char_gru", "rare_images"}) {
    SCOPED_TRACE(name);
    const Strings brief = {"train_steps=6", "updater.type=kSGD"};
    Train(name, brief);
    const double loss = Last("loss");
    const auto written = [&] { return name == "rare_images" ? ReadFile("out/records.bin") : ""; };
    const std::string records = written();
    Train(name, brief, 3);
    EXPECT_NEAR(Last("loss"), loss, 1e-4 * std::fabs(loss));
    EXPECT_EQ(written(), records);
  }
  const Strings always = {"layer.records.include=kTrain"};
  Train("rare_images", always);
  const std::string records = ReadFile("out/records.bin");
  EXPECT_EQ(io::KvFile("out/records.bin").size(), 5 * 4);
  Train("rare_images", always, 3);
  EXPECT_EQ(ReadFile("out/records.bin"), records);
}

TEST_F(OldJobs, OutputLayersWriteRowsOnlyInARun) {
  WriteFile("in.csv", "2, 1.5,-2\r\n\r\n0,+3,4e-1,\n1,5,6");
  WriteFile("copy.conf", R"(neuralnet {
      layer { name: "data" type: kCSVInput include: kTest store_conf { path: "in.csv" batchsize: 2 } }
      layer { name: "csv" type: kCSVOutput store_conf { path: "out.csv" } }
      layer { type: kRecordOutput store_conf { path: "out.bin" } } })");
  WriteFile("out.csv", "old");
  EXPECT_EQ(Driver(Job::FromFile("copy.conf")).Test().samples, 3);
  EXPECT_EQ(ReadFile("out.csv"),
            "2,1.500000,-2.000000\n0,3.000000,0.400000\n1,5.000000,6.000000\n");
  std::string bytes;
  io::KvFile("out.bin").Read(2, bytes);
  RecordProto record;
  ASSERT_TRUE(record.ParseFromString(bytes));
  EXPECT_EQ(record.label(), 1);
  EXPECT_EQ(Floats(record.data().begin(), record.data().end()), (Floats{5, 6}));

  const auto refuses = [](const Strings& overrides, const std::string& part) {
    return Refuses([&] { Driver(Job::FromFile("copy.conf", overrides)).Test(); }, {part});
  };
  const std::string before = ReadFile("in.csv");
  EXPECT_TRUE(refuses({"layer.csv.store_conf.path=./in.csv"}, "which the job reads"));
  EXPECT_TRUE(refuses({"layer.csv.store_conf.path=copy.conf"}, "which the job reads"));
  EXPECT_TRUE(refuses({"layer.csv.store_conf.path=./out.bin"}, "another layer also writes"));
  for (const std::string file : {"step1/model.safetensors", "run/metrics.jsonl"})
    EXPECT_TRUE(refuses({"layer.csv.store_conf.path=" + file}, "as the files of a run"));
  EXPECT_EQ(ReadFile("in.csv"), before);
  WriteFile("in.csv", "1,2,3\n1,,3\n");
  EXPECT_TRUE(refuses({}, "row 2, column 2"));
  WriteFile("in.csv", "1,2,3\n\n1,2\n");
  EXPECT_TRUE(refuses({}, "row 3 has 2 numbers, but the first has 3"));

  Train("rare_images");
  fs::remove("out/records.bin");
  Model::Load("out").Test();
  EXPECT_FALSE(fs::exists("out/records.bin"));
}

TEST_F(OldJobs, DebugWritesEachLayersMagnitudes) {
  Train("rare_images");
  EXPECT_EQ(NamesIn("out/visualization").size(), 6U);
  const auto forward = nlohmann::json::parse(ReadFile("out/visualization/fp-step5-loc0.json"));
  double sum = 0;
  for (const float value : Stored("out", "w")) sum += std::fabs(value);
  EXPECT_NEAR(forward.at("conv").at("params").at("w"), sum / 16, 1e-6);
  EXPECT_GT(
      nlohmann::json::parse(ReadFile("out/visualization/bp-step5-loc0.json")).at("ip").at("output"),
      0);
}

TEST_F(OldJobs, RealCheckpointsLoadByName) {
  WriteOldCheckpoint("old/step7-worker0", {{"0#w1", {4, 75}, 0.25F},
                                           {"0#s24", {1, 4, 1, 1}, 0.5F},
                                           {"w2", {2, 100}, 1},
                                           {"0#b1", {4}, 9, 0}});
  WriteOldCheckpoint("old/step7-worker1", {{"w2", {2, 100}, 2}});
  const Strings start = {"train_steps=0",
                         "checkpoint_path=['old/step7-worker0', 'old/step7-worker1']"};
  Train("cifar", start);
  EXPECT_EQ(Stored("cifar", "w1"), Floats(300, 0.25F));
  EXPECT_EQ(Stored("cifar", "b1"), Floats(4)) << "it was never trained";
  EXPECT_NEAR(Stored("cifar", "s24")[0], 4, 1e-4);
  EXPECT_EQ(Stored("cifar", "w2")[199], 1);
  EXPECT_EQ(Stored("cifar", "w2")[200], 2);

  EXPECT_TRUE(Refuses([&] { Train("cifar", {"checkpoint_path=old/step7-worker0"}); },
                      {"200 values for \"w2\"", "the file of each"}));
  fs::copy("old/step7-worker1", "old/step8-worker1");
  EXPECT_TRUE(Refuses(
      [&] { Train("cifar", {"checkpoint_path=['old/step7-worker0', 'old/step8-worker1']"}); },
      {"200 values for"}));
  WriteFile("old/step8-worker0", "");
  EXPECT_TRUE(Refuses([&] { Train("cifar", {"checkpoint_path=old/step8-worker0"}); }, {"damaged"}));
  WriteOldCheckpoint("old/step7-worker0", {{"0#w1", {75, 4}, 1}});
  EXPECT_TRUE(Refuses([&] { Train("cifar", start); }, {"[75, 4] in the file"}));
  WriteFile("old/step7-worker0", ReadFile("old/step7-worker0").substr(0, 99));
  EXPECT_TRUE(Refuses([&] { Train("cifar", start); }, {"not a checkpoint of SINGA 0.3"}));
}

TEST_F(OldJobs, TheOldCommandLineResumesAndMovesAnEarlierRunAside) {
  WriteOldCheckpoint("mlp/checkpoint/step9-worker0", {{"0#b2", {3}, 9}});
  WriteOldCheckpoint("mlp/checkpoint/step50-worker0", {{"0#b2", {3}, 100}});
  WriteFile("singa.conf", "zookeeper_host: 'localhost:2181' log_dir: 'logs'");
  const Outcome resumed =
      Singa("-singa_job 4 -resume -conf mlp.conf -singa_conf singa.conf -host localhost -other");
  EXPECT_EQ(resumed.status, 0);
  EXPECT_TRUE(Says(resumed.err,
                   {"zookeeper_host has no effect", "\"-other\" has no effect", "step50-worker0"}));
  EXPECT_TRUE(ReadFile("logs/mlp-4.log").starts_with("Train @ step 50"));
  EXPECT_NEAR(Stored("mlp", "b2")[0], 100, 1);

  const Floats earlier = Stored("mlp", "w1");
  EXPECT_TRUE(Says(Singa("-conf mlp.conf").err, {"earlier run is now in mlp/earlier-1"}));
  EXPECT_EQ(Stored("mlp/earlier-1", "w1"), earlier);
  EXPECT_EQ(Stored("mlp/earlier-1/checkpoint/step60", "w1"), earlier);
  EXPECT_NE(Stored("mlp", "w1"), earlier);

  EXPECT_TRUE(Says(Singa("-conf mlp.conf -test").err, {"no checkpoint_path"}));
  WriteFile("mlp.conf", ReadFile("mlp.conf") + "checkpoint_path: 'mlp/checkpoint/step60-worker0'");
  const auto before = Fingerprint(".");
  EXPECT_TRUE(Says(Singa("-conf mlp.conf -test -resume").err,
                   {"Test @", "accuracy = 1.000000 (20 samples)"}));
  EXPECT_EQ(Fingerprint("."), before);
  EXPECT_EQ(Singa("-conf").status, 2);
}

TEST_F(OldJobs, AJobForAGpuRunsWithoutOne) {
  WriteFile("mlp.conf", ReadFile("mlp.conf") + "gpu: 63 ");
  EXPECT_EQ(Singa("-conf mlp.conf").status, 2);
  EXPECT_EQ(Singa("-conf mlp.conf --device cpu").status, 0);
  WriteFile("mlp.conf", ReadFile("mlp.conf") + "checkpoint_path: 'mlp/checkpoint/step60-worker0'");
  EXPECT_EQ(Singa("-conf mlp.conf -test").status, 0);
}

TEST_F(OldJobs, ACutOffLmdbIsRefused) {
  fs::resize_file("photos_lmdb/data.mdb", 100000);
  EXPECT_TRUE(Refuses([&] { Train("alexnet"); }, {"data.mdb: the file is cut off"}));
  WriteFile("photos_lmdb/data.mdb", std::string(9000, 'x'));
  EXPECT_TRUE(Refuses([&] { Train("alexnet"); }, {"cannot read it as an LMDB"}));
}

TEST_F(OldJobs, PartitioningByFeaturesGivesTheSameModel) {
  Train("mlp");
  const double loss = Last("loss");
  Train("mlp", {"layer.fc1.partition_dim=1", "neuralnet.partition_dim=-1"}, 2);
  EXPECT_EQ(notices, "");
  EXPECT_NEAR(Last("loss"), loss, 1e-5);
}

TEST_F(OldJobs, AUserParamStartsFromItsInitializer) {
  Train("rare_images", {"step=0", "train_steps=0"});
  EXPECT_EQ(Stored("out", "b"), (Floats{0, 0.1F, 0.2F, 0.3F}));
  EXPECT_TRUE(Refuses([&] { Train("rare_images", {"layer.conv.param.1.user_type="}); },
                      {"kUser needs a user_type"}));
}

TEST_F(OldJobs, AStoreConfWinsOverTheOldFields) {
  Train("mlp", {"layer.data.store_conf.batchsize=3"});
  EXPECT_EQ(reports.back().samples, 2 * 3);
  EXPECT_TRUE(Refuses([&] { Train("char_gru", {"layer.data.store_conf.path=absent"}); },
                      {"no file \"absent\""}));
}

}  // namespace
}  // namespace singa::test
