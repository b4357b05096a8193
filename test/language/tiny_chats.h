#pragma once

#include <string>

#include "singa/job/driver.h"
#include "singa/job/model.h"
#include "support/assertions.h"

namespace singa::test {

/// A scratch folder with the tiny language models' chats, as chats.jsonl.
class TinyChats : public testing::Test {
 protected:
  TinyChats() { fs::copy(Published("chats.jsonl"), "chats.jsonl"); }

  static std::string Published(const std::string& name) {
    return SINGA_SOURCE_DIR "/test/fixtures/language_models/" + name;
  }
  static Model Open(const fs::path& path, const Strings& overrides = {}) {
    return Model::Load(path, {.device = {.name = "cpu", .threads = 1}, .overrides = overrides});
  }

  /// Copies a model to the folder "base", and fine-tunes that on chats.jsonl into "run".
  static void Tune(const Strings& overrides = {}) {
    fs::copy(Published("llama"), "base");
    const Job job = Job::FromString(R"(
        neuralnet {
          layer { name: "data" type: kTextInput store_conf { path: "chats.jsonl" batchsize: 8 } }
          layer { name: "model" type: kPretrained pretrained_conf { path: "base" } }
          layer { name: "loss" type: kSoftmaxLoss }
        }
        updater { type: kAdamW learning_rate { base_lr: 0.01 } clip_norm: 1 }
        train_steps: 100)",
                                    overrides);
    Driver(job, {.name = "cpu", .threads = 1}).Train({.folder = "run"});
  }

  static std::string ChatLine(const std::string& question, const std::string& answer) {
    return R"({"messages": [{"role": "user", "content": ")" + question +
           R"("}, {"role": "assistant", "content": ")" + answer + "\"}]}\n";
  }

 private:
  ScratchFolder folder_;
};

}  // namespace singa::test
