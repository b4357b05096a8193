// Exporting folders for transformers and PEFT. scripts/check_exports.py has those load them.

#include <fmt/format.h>

#include "io/formats/safetensors.h"
#include "singa/job/model.h"
#include "singa/tools/export.h"
#include "support/command.h"
#include "tools/language_models.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::test {
namespace {

class FolderExport : public LanguageModels {
 protected:
  static constexpr LanguageExportOptions kPeft = {.format = ExportFormat::kPeft};

  /// Saves llama-lora as a model of singa's, with a change to the text of its job.
  static void SaveChanged(const std::string& from, const std::string& to) {
    io::TensorFile file = ReadModel(ModelPathIn("llama-lora"));
    file.metadata["singa.job"] = Replaced(file.metadata["singa.job"], from, to);
    WriteFile("changed.safetensors", io::SerializeTensors(file));
  }

  static std::string AnswerOf(const fs::path& model) {
    return Model::Load(model).Generate({.length = 8, .chat = {{"user", "The sea?"}}});
  }

  static double LossOf(const fs::path& model) {
    return Model::Load(model).Test("chats.jsonl").Find("loss").value_or(-1);
  }
};

TEST_F(FolderExport, SingaLoadsBothFoldersAsTheModel) {
  for (const std::string family : {"linear", "mistral", "qwen3", "gpt2"}) {
    SCOPED_TRACE(family);
    const std::string model = family + "-lora";
    ExportLanguageModel(model, "merged");
    EXPECT_EQ(ExportLanguageModel(model, "adapter", kPeft).base, family);
    const double loss = LossOf(model);
    EXPECT_NE(LossOf(family), loss);
    for (const char* folder : {"merged", "adapter"}) {
      EXPECT_NEAR(LossOf(folder), loss, 1e-6);
      EXPECT_EQ(AnswerOf(folder), AnswerOf(model));
    }
  }
}

TEST_F(FolderExport, TensorsHaveTheNamesAndValuesThatTheLibrariesSaved) {
  for (const std::string family : {"llama", "linear", "qwen2", "gpt2"}) {
    SCOPED_TRACE(family);
    ExportLanguageModel(family, "whole", {.dtype = ExportDType::kBf16});
    ExportLanguageModel(family + "-lora", "adapter", kPeft);
    const auto digest = [](const std::string& file) {
      return io::DigestOf({{}, io::ReadTensors(file).tensors});
    };
    EXPECT_EQ(digest("whole/model.safetensors"), digest(family + "/model.safetensors"));
    EXPECT_EQ(digest("adapter/adapter_model.safetensors"),
              digest(family + "-lora/adapter_model.safetensors"));
    EXPECT_EQ(JsonIn("whole/config.json")["dtype"], "bfloat16");
    const Json saved = JsonIn(family + "-lora/adapter_config.json");
    for (const char* key : {"r", "lora_alpha", "base_model_name_or_path"})
      EXPECT_EQ(JsonIn("adapter/adapter_config.json")[key], saved[key]) << key;
  }
  EXPECT_EQ(JsonIn("adapter/adapter_config.json")["fan_in_fan_out"], true);
  EXPECT_EQ(JsonIn("adapter/adapter_config.json")["target_modules"],
            Json({"c_attn", "c_fc", "c_proj"}));
}

TEST_F(FolderExport, SettingsAreThoseThatSingaGeneratesWith) {
  Patch("llama/generation_config.json", R"({"do_sample": true, "repetition_penalty": 1.1})");
  Patch("llama/tokenizer.json", R"({"truncation": {"max_length": 4}})");
  ExportLanguageModel("llama-lora", "out/");
  EXPECT_EQ(NamesIn("out"),
            (Strings{"chat_template.jinja", "config.json", "generation_config.json",
                     "model.safetensors", "tokenizer.json", "tokenizer_config.json"}));
  EXPECT_EQ(JsonIn("out/generation_config.json"),
            Json::parse(R"({"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": null})"));
  EXPECT_EQ(JsonIn("out/config.json")["dtype"], "float32");
  EXPECT_EQ(JsonIn("out/config.json")["torch_dtype"], "float32");
  EXPECT_EQ(JsonIn("out/tokenizer_config.json")["tokenizer_class"], "PreTrainedTokenizerFast");
  EXPECT_TRUE(JsonIn("out/tokenizer.json")["truncation"].is_null());
  for (const auto& [name, tensor] : io::ReadTensors("out/model.safetensors").tensors)
    EXPECT_EQ(tensor.dtype, "F32") << name;
  for (const std::string& file : NamesIn("out"))
    EXPECT_FALSE(Says(ReadFile("out/" + file), {fs::current_path().string()})) << file;
}

TEST_F(FolderExport, TheJobsTemplateAndEndTokensComeBack) {
  SaveChanged("end_token_id: [2]",
              R"(end_token_id: [2, 0] special_token { name: "mark" text: "!" })");
  io::TensorFile file = io::ReadTensors("changed.safetensors");
  JobProto job = JobOf(file, "");
  job.mutable_neuralnet()->mutable_layer(0)->mutable_text_conf()->set_chat_template(
      "{{ mark }}{{ messages[0].content }}");
  SetJob(job, file);
  WriteFile("changed.safetensors", io::SerializeTensors(file));
  ExportLanguageModel("changed.safetensors", "merged");
  ExportLanguageModel("changed.safetensors", "adapter", kPeft);
  for (const char* folder : {"merged", "adapter"}) {
    const TextProto text = DescribeModel(ModelPathIn(folder)).neuralnet().layer(0).text_conf();
    EXPECT_EQ(fmt::format("{} {}", text.end_token_id(0), text.end_token_id().at(1)), "2 0");
    EXPECT_EQ(text.chat_template(), "{% set mark = \"!\" %}\n{{ mark }}{{ messages[0].content }}");
    EXPECT_EQ(AnswerOf(folder), AnswerOf("changed.safetensors"));
  }
}

TEST_F(FolderExport, AdaptersNameTheHubsModelAndItsCommit) {
  const std::string commit(40, 'a');
  SaveChanged("base: \"llama\"", "base: \"hf:owner/name@" + commit + "\"");
  ExportLanguageModel("changed.safetensors", "out", kPeft);
  EXPECT_EQ(JsonIn("out/adapter_config.json")["base_model_name_or_path"], "owner/name");
  EXPECT_EQ(JsonIn("out/adapter_config.json")["revision"], commit);
}

TEST_F(FolderExport, AdaptersNeedThePublishedBase) {
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("llama", "out", kPeft); },
                      {"no LoRA adapters", "--format hf"}));
  SaveChanged("base: \"llama\"", "");
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("changed.safetensors", "out", kPeft); },
                      {"no longer those of a published model", "--format hf"}));
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(FolderExport, ANetThatComputesSomethingElseIsRefused) {
  const auto exports = [] { ExportLanguageModel("changed.safetensors", "out"); };
  SaveChanged("theta: 10000", "theta: 500");
  EXPECT_TRUE(Refuses(exports, {"\"model.layers.self_attn\"", "published llama"}));
  SaveChanged("name: \"loss\"", R"(name: "squash" type: kTanh } layer { name: "loss")");
  EXPECT_TRUE(Refuses(exports, {"\"squash\""}));
  Patch("llama/config.json", R"({"intermediate_size": 48})");
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("llama", "out"); }, {"gate_proj.weight", "48"}));
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(FolderExport, HowALayerIsTrainedDoesNotMatter) {
  SaveChanged("name: \"norm\"", "name: \"norm\" frozen: true param { lr_scale: 2 }");
  EXPECT_EQ(ExportLanguageModel("changed.safetensors", "out").tensors, 20);
}

TEST_F(FolderExport, OnlyAnEarlierExportIsReplaced) {
  fs::create_directory("out");
  fs::permissions("out", fs::perms::owner_all);
  fs::create_directory_symlink("out", "link");
  ExportLanguageModel("gpt2", "out");
  ExportLanguageModel("llama", "link");
  EXPECT_EQ(JsonIn("out/config.json")["model_type"], "llama");
  EXPECT_EQ(fs::status("out").permissions(), fs::perms::owner_all);
  ExportLanguageModel("llama", "annotated");
  WriteFile("annotated/notes.txt", "mine");
  Patch("llama-lora/adapter_config.json", R"({"base_model_name_or_path": "link"})");

  const auto before = Fingerprint(".");
  const auto refused = [](const char* model, const char* folder, const std::string& why) {
    return Refuses([&] { ExportLanguageModel(model, folder); }, {why});
  };
  EXPECT_TRUE(refused("gpt2", "annotated", "\"notes.txt\""));
  EXPECT_TRUE(refused("gpt2", "qwen2", "would be lost"));
  EXPECT_TRUE(refused("gpt2", "chats.jsonl", "this is a file"));
  EXPECT_TRUE(refused("gpt2", ".", "working folder"));
  EXPECT_TRUE(refused("gpt2", "new.gguf", "another format"));
  EXPECT_TRUE(refused("out", "missing/../link", "its own input"));
  EXPECT_TRUE(refused("llama-lora", "out", "its own input"));
  EXPECT_TRUE(Refuses([] { ExportLanguageModel("gpt2-lora", "out", kPeft); }, {"would be lost"}));
  EXPECT_EQ(Singa("export gpt2 --format hf -o out", {.file_size_limit = 20000}).status, 1);
  EXPECT_EQ(Fingerprint("."), before);
}

TEST_F(FolderExport, TheCommandChoosesTheFormat) {
  const Json made = Json::parse(Singa("export llama-lora --format peft -o adapter --json").out);
  EXPECT_EQ(made["base"], "llama");
  EXPECT_EQ(made["tensors"], 28);
  ASSERT_EQ(Singa("export llama --dtype Q8_0 -o a.gguf").status, 0);
  EXPECT_TRUE(ReadFile("a.gguf").starts_with("GGUF"));
  for (const std::string wrong :
       {"--format onnx -o b.gguf", "--format gguf -o b.onnx", "--format hf --dtype q8_0 -o b",
        "--dtype bf16 -o b.gguf", "--dtype f16 -o b.onnx", "--format ggml -o b"}) {
    EXPECT_EQ(Singa("export llama " + wrong).status, 2) << wrong;
    EXPECT_FALSE(fs::exists(Split(wrong, ' ').back())) << wrong;
  }
}

}  // namespace
}  // namespace singa::test
