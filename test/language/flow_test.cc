// From a model on a hub and a file of chats to a trained model, by the commands.

#include <gmock/gmock.h>

#include <csignal>

#include "language/tiny_models.h"
#include "support/command.h"
#include "support/hub_server.h"

namespace singa::test {
namespace {

class ChatFlow : public TinyLanguageJob {
 protected:
  Outcome Run(const std::string& arguments) { return Singa(arguments, launch); }
  /// Returns what the command prints, which must succeed.
  std::string Done(const std::string& arguments) {
    const Outcome outcome = Run(arguments);
    EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
    return outcome.out;
  }
  testing::AssertionResult Refused(const std::string& arguments, const Strings& parts) {
    const Outcome outcome = Run(arguments);
    return outcome.status == 2 ? Says(outcome.err, parts)
                               : testing::AssertionFailure() << outcome.err;
  }

  HubServer hub;
  const std::string commit = hub.Publish("owner/tiny", "llama3");
  Launch launch{.environment = {"HF_ENDPOINT=" + hub.url(),
                                "HF_HOME=" + fs::absolute("home").string(),
                                "HF_HUB_CACHE=" + fs::absolute("home/hub").string(),
                                "HF_TOKEN=", "HF_HUB_OFFLINE=0"}};
};

TEST_F(ChatFlow, LearnsToAnswerAndNeedsNothingButItsModel) {
  EXPECT_TRUE(Says(Done("init --from hf:owner/tiny --data chats.jsonl -o chat.conf"),
                   {"the task is chat", "40 chats"}));
  EXPECT_LT(Split(ReadFile("chat.conf")).size(), 40);
  EXPECT_TRUE(
      Says(ReadFile("chat.conf"), {"hf:owner/tiny@" + commit, "lora_conf", "name: \"data\""}));
  hub.TakeRequests();
  Done(
      "train chat.conf --threads 1 --set train_epochs=60 --set updater.learning_rate.base_lr=0.01 "
      "--set validate_steps=0");
  EXPECT_THAT(hub.TakeRequests(), testing::IsEmpty());
  fs::remove_all("home");
  fs::rename("runs/chat/model.safetensors", "alone.safetensors");
  const Model model = Model::Load("alone.safetensors");
  for (const auto& [thing, colour] : {std::pair("sea", "blue"), {"coal", "black"}}) {
    const Generation answer =
        model.GenerateOne({.chat = {{"user", fmt::format("What colour is the {}?", thing)}}});
    EXPECT_TRUE(answer.finished);
    EXPECT_TRUE(Says(answer.text, {colour}));
  }
}

TEST_F(ChatFlow, ARunKeepsToItsCommitAndItsCheckpointsLeaveTheBaseOnTheHub) {
  Edit("job.conf", "\"llama\"", "\"hf:owner/tiny\"");
  Edit("job.conf", "shuffle: false", "validation_fraction: 0.2");
  Edit("job.conf", "train_steps: 10", "train_steps: 200 checkpoint_freq: 5 checkpoint_keep: 1");
  Done("train job.conf --threads 1 -o whole");
  Command killed("train job.conf --threads 1 -o run", launch);
  ASSERT_TRUE(killed.WaitFor("@ step 20 "));
  killed.Signal(SIGKILL);
  killed.Finish();

  // The branch moves on to other weights, and the cache is lost.
  Damage("llama3/model.safetensors");
  hub.Publish("owner/tiny", "llama3");
  fs::remove_all("home");
  EXPECT_TRUE(Says(ReadFile("run/resolved.conf"), {"hf:owner/tiny@" + commit}));
  fs::copy("run", "unpinned", fs::copy_options::recursive);
  Done("train run/resolved.conf --threads 1 -o run --resume");
  EXPECT_TRUE(SameResults("run", "whole"));
  Done("train job.conf --threads 1 -o unpinned --resume");
  EXPECT_TRUE(SameResults("unpinned", "whole"));
  EXPECT_EQ(ReadFile("unpinned/resolved.conf"), ReadFile("whole/resolved.conf"));
  for (const std::string& name : NamesIn("run/checkpoint")) {
    if (name.starts_with("base-")) {
      EXPECT_EQ(io::ReadTensors("run/checkpoint/" + name).tensors.size(), 1);
    }
  }

  // Without the hub, the checkpoint is not taken for damaged.
  fs::remove_all("home");
  launch.environment.back() = "HF_HUB_OFFLINE=1";
  const Outcome offline = Run("train run/resolved.conf -o run --resume");
  EXPECT_EQ(offline.status, 1);
  EXPECT_TRUE(Says(offline.err, {"its frozen parameters are those of hf:owner/tiny@" + commit}));
}

TEST_F(ChatFlow, OtherWeightsAreNeverTakenForThoseOfTheHub) {
  Edit("job.conf", "\"llama\"", "\"hf:owner/tiny\"");
  Done("train job.conf --set lora_conf= -o full");
  Done("train job.conf --weights full -o whole --set train_steps=6");
  Done("train job.conf --weights full -o run --set train_steps=2");
  for (const char* steps : {"4", "6"})
    Done(std::string("train job.conf -o run --resume --set train_steps=") + steps);
  EXPECT_EQ(WeightsIn(), WeightsIn("whole/model.safetensors"));
  Done("train job.conf -o plain --set train_steps=0");
  Done("train plain/resolved.conf -o moved --set " + From("full"));
  for (const std::string run : {"run", "moved"})
    EXPECT_TRUE(Refused("export --format peft -o adapter " + run, {"--format hf"}));
}

TEST_F(ChatFlow, NoHeldOutFileIsTrainedOnAndNoOtherIsLeftOut) {
  fs::create_directory("parts");
  for (const char* name : {"chats.jsonl", "eval.jsonl"})
    fs::copy_file("chats.jsonl", fs::path("parts") / name);
  Done("init --from llama --data parts -o chat.conf");
  EXPECT_TRUE(Says(ReadFile("chat.conf"), {"parts/chats.jsonl", "kVal", "parts/eval.jsonl"}));
  EXPECT_TRUE(Refused("train job.conf --set layer.data.store_conf.path=parts",
                      {"chats.jsonl and eval.jsonl"}));
  fs::copy_file("chats.jsonl", "parts/more.jsonl");
  EXPECT_TRUE(Refused("init --from llama --data parts -o other.conf",
                      {"chats.jsonl, more.jsonl are one part"}));
}

TEST_F(ChatFlow, AFolderOfChatsHasNoOtherData) {
  fs::create_directory("work");
  fs::copy_file("chats.jsonl", "work/chats.jsonl");
  EXPECT_TRUE(
      Says(Done("init --from llama --data work -o work/chat.conf"), {"all of it is trained on"}));
  Done("train work/chat.conf --set train_steps=1 -o work/runs/chat");
  Done("export work/runs/chat --format hf -o work/exported");
  EXPECT_TRUE(Says(Done("check work/chat.conf"), {"40 training", "40 chats and 0 documents"}));
  WriteFile("work/notes.txt", "Remember the milk.");
  EXPECT_TRUE(Refused("check work/chat.conf", {"notes.txt: it has no chats"}));
  fs::remove("work/notes.txt");
  for (const std::string name : {"testset.jsonl", "chatsTest.jsonl", "holdout.jsonl"}) {
    fs::copy_file("chats.jsonl", "work/" + name);
    EXPECT_TRUE(Refused("check work/chat.conf", {"chats.jsonl and " + name}));
    EXPECT_TRUE(Says(Done("init --from llama --data work -o " + name + ".conf"),
                     {"40 of the 40 rows", "too good"}));
    fs::remove("work/" + name);
  }
}

TEST_F(ChatFlow, AnExportedAdapterKnowsItsBase) {
  Done("train job.conf -o run --set lora_conf.targets=q_proj,v_proj");
  Done("export run --format peft -o adapter");
  EXPECT_TRUE(AllNear(SomeLogits("adapter"), SomeLogits("run"), 1e-5));
  Done("export run --format hf -o merged");
  fs::remove_all("llama");
  EXPECT_TRUE(Refused("generate adapter", {"its base is the folder \"llama\""}));
  fs::rename("merged", "llama");
  EXPECT_TRUE(Refused("generate adapter", {"has other weights than the adapter was trained on"}));
}

TEST_F(ChatFlow, ASlipInAModelsNameIsNamed) {
  const std::string init = "init -o chat.conf --data chats.jsonl --from ";
  for (const std::string name : {"owner/tiny", "HF:owner/tiny", "https://127.0.0.1/owner/tiny"}) {
    EXPECT_TRUE(Refused(init + name, {name, "hf:OWNER/NAME"}));
    EXPECT_TRUE(Refused("generate " + name, {name, "hf:OWNER/NAME"}));
  }
  EXPECT_TRUE(Refused(init + "absent", {"absent"}));
  EXPECT_TRUE(Refused(init + "llama/model.safetensors", {"name its folder"}));
  EXPECT_TRUE(Refused("generate job.conf", {"this is a job"}));
}

TEST_F(ChatFlow, BadDataAndModelsAreNamed) {
  const std::string good = Split(ReadFile("chats.jsonl")).front() + "\n";
  const std::string init = "init -o chat.conf --from hf:owner/tiny --data ";
  WriteFile("bad.jsonl", good + good + "{\"messages\": [}\n");
  EXPECT_TRUE(Refused(init + "bad.jsonl", {"bad.jsonl:3"}));
  WriteFile("bad.jsonl", good + R"({"messages": [{"role": "user", "content": "Hello?"}]})");
  EXPECT_TRUE(Refused(init + "bad.jsonl", {"bad.jsonl:2", "answer"}));
  EXPECT_TRUE(Refused(init + "chats.jsonl --task text", {"it has chats"}));
  EXPECT_TRUE(
      Refused("init -o chat.conf --data chats.jsonl", {"need a pretrained model", "--from hf:"}));
  EXPECT_TRUE(
      Refused("init -o chat.conf --data chats.jsonl --from hf:owner/absent", {"owner/absent"}));
  hub.Publish("owner/gated", "llama", "main", HubServer::Access::kGated);
  EXPECT_TRUE(
      Refused("init -o chat.conf --data chats.jsonl --from hf:owner/gated", {"gated", "HF_TOKEN"}));
  EXPECT_FALSE(fs::exists("chat.conf"));
}

TEST_F(ChatFlow, AFolderKeepsItsPartsApartAndABaseModelGetsATemplate) {
  fs::create_directory("parts");
  fs::copy_file("chats.jsonl", "parts/Train.jsonl");
  WriteFile("parts/test.csv", "question,answer\nThe snow?,white\n");
  fs::remove("gpt2/chat_template.jinja");
  EXPECT_TRUE(Says(Done("init --from gpt2 --data parts --full -o chat.conf"),
                   {"gives it a plain one", "all of"}));
  const auto trained = nlohmann::json::parse(Done("train chat.conf --set train_steps=2 --json"));
  EXPECT_EQ(trained["test"]["samples"], 1);
  EXPECT_EQ(Model::Load("runs/chat").GenerateOne({.length = 1, .chat = {{"user", "Hello"}}}).tokens,
            1);
}

TEST_F(ChatFlow, ATextTrainsWithAModelOrWithout) {
  std::string text;
  for (int i = 0; i < 300; ++i) text += fmt::format("Sea {} is blue.\n", i);
  WriteFile("texts/a.txt", text);
  WriteFile("texts/b.txt", "A leaf\r\nis green.");
  WriteFile("one.txt", text + "A leaf\nis green.");
  EXPECT_TRUE(Says(Done("init --from llama --data texts -o tuned.conf"),
                   {"the task is text", "2 documents"}));
  Done("train tuned.conf --set train_steps=1 --set layer.data.store_conf.validation_fraction=0.2");
  const std::string again =
      "train tuned.conf --set train_steps=1 --set layer.data.store_conf.validation_fraction=0.2 "
      "--weights runs/tuned";
  EXPECT_TRUE(Refused(again + " -o leak --set layer.data.text_conf.length=100",
                      {"keep its length of 256"}));
  Done(again + " -o sound");
  Done("init --data texts -o own.conf");
  const std::string train =
      "train own.conf --set train_steps=1 --set layer.block.repeat=1 --set "
      "layer.data.store_conf.batchsize=2 ";
  Done(train + "-o folder");
  Done(train + "-o file --set layer.data.store_conf.path=one.txt");
  EXPECT_EQ(WeightsIn("folder/model.safetensors"), WeightsIn("file/model.safetensors"));
}

}  // namespace
}  // namespace singa::test
