// The names that jobs and scripts rely on. A name that is added to singa is added to the lists in
// names/, and one changes or leaves only with an upgrade step in the changelog.

#include <fmt/format.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <nlohmann/json.hpp>

#include <set>

#include "singa/job.pb.h"
#include "support/command.h"
#include "support/completion.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

namespace pb = google::protobuf;
using Names = std::set<std::string>;

Names Listed(const std::string& list) {
  const Strings lines = Split(ReadFile(SINGA_SOURCE_DIR "/test/compatibility/names/" + list));
  return {lines.begin(), lines.end()};
}

void ExpectListed(const std::string& list, const Names& today) {
  const Names listed = Listed(list);
  for (const std::string& name : listed)
    EXPECT_TRUE(today.contains(name)) << "a promise of " << list << " is broken: " << name;
  for (const std::string& name : today)
    EXPECT_TRUE(listed.contains(name)) << "add to " << list << ": " << name;
}

std::string TypeOf(const pb::FieldDescriptor& field) {
  if (field.message_type() != nullptr) return std::string(field.message_type()->name());
  return std::string(field.enum_type() != nullptr ? field.enum_type()->name() : field.type_name());
}

std::string DefaultOf(const pb::FieldDescriptor& field) {
  pb::FieldDescriptorProto described;
  field.CopyTo(&described);
  if (field.enum_type() != nullptr) return std::string(field.default_value_enum()->name());
  return described.default_value();
}

/// Each field that can be written within the message, with its type and default, and each value of
/// an enum.
void Describe(const pb::Descriptor& message, Names& names) {
  for (int i = 0; i < message.field_count(); ++i) {
    const pb::FieldDescriptor& field = *message.field(i);
    const std::string fallback = DefaultOf(field);
    const bool fresh = names
                           .insert(fmt::format("{}.{} {}{}{}", message.name(), field.name(),
                                               TypeOf(field), field.is_repeated() ? "[]" : "",
                                               fallback.empty() ? "" : " = " + fallback))
                           .second;
    if (fresh && field.message_type() != nullptr) Describe(*field.message_type(), names);
    for (int k = 0; field.enum_type() != nullptr && k < field.enum_type()->value_count(); ++k)
      names.insert(
          fmt::format("{} {}", field.enum_type()->name(), field.enum_type()->value(k)->name()));
  }
}

TEST(PromisedNames, OfJobFields) {
  Names names;
  Describe(*JobProto::descriptor(), names);
  ExpectListed("job_fields.txt", names);
}

TEST(PromisedNames, OfCommandsAndOptions) {
  Names names;
  for (const std::string& command : Offers({""})) {
    for (const std::string& option : Offers({command, "--"}))
      names.insert(fmt::format("{} {}", command, option));
  }
  for (const std::string& option : Offers({"--"})) names.insert(option);
  ExpectListed("options.txt", names);
}

using PromisedKeys = TinyJob;

TEST_F(PromisedKeys, OfJsonOutput) {
  fs::copy(SINGA_SOURCE_DIR "/test/compatibility/format1", "old", fs::copy_options::recursive);
  fs::copy(SINGA_SOURCE_DIR "/test/fixtures/language_models", ".", fs::copy_options::recursive);
  WriteFile("chat.jsonl", R"({"prompt": "The sea?", "completion": "blue"})");
  std::string days = "day,y\n";
  for (int day = 1; day <= 28; ++day)
    days += fmt::format("2025-02-{:02},{}\n", day, day * day % 11);
  WriteFile("days.csv", days);
  Names names;
  for (const std::string line : {"train job.conf -o run",
                                 "test run",
                                 "predict run test-images",
                                 "predict run test-images --top 1",
                                 "check job.conf --workers 2",
                                 "check job.conf --gradients",
                                 "bench job.conf --seconds 0 --layers",
                                 "report run -o page.html",
                                 "export run -o net.onnx",
                                 "export llama-lora --format peft -o adapter",
                                 "import net.onnx -o back.safetensors",
                                 "init --data train-images -o new.conf",
                                 "layers kReLU",
                                 "devices",
                                 "generate old/text.safetensors --prompt a --length 1",
                                 "test old/text.safetensors old/text.txt",
                                 "test old/table.safetensors old/table.csv",
                                 "predict old/table.safetensors old/table.csv --keep side",
                                 "test old/table.safetensors old/table.csv --importance",
                                 "train job.conf -o folds --folds 2",
                                 "init --data days.csv --target y --task forecast -o days.conf",
                                 "train days.conf --set train_steps=2 -o days",
                                 "test days",
                                 "predict days days.csv",
                                 "generate llama --prompts chat.jsonl --length 1",
                                 "test llama chat.jsonl --generate",
                                 "tokenize llama chat.jsonl",
                                 "predict llama chat.jsonl --top 1",
                                 "devices --self-test --device cpu --quick --only replay"}) {
    const Outcome outcome = Singa(line + " --json", {.environment = {"SINGA_DEVICE=cpu"}});
    ASSERT_EQ(outcome.status, 0) << line << outcome.err;
    const nlohmann::json leaves = nlohmann::json::parse(outcome.out).flatten();
    for (const auto& leaf : leaves.items()) {
      std::string name = Split(line, ' ').front() + " ";
      for (const std::string& key : Split(leaf.key().substr(1), '/')) {
        if (std::isdigit(key[0]) == 0) name += "." + key;
      }
      // Those of a GPU depend on the machine.
      names.insert(name.starts_with("devices .gpus") ? "devices .gpus" : name);
    }
  }
  ExpectListed("json_keys.txt", names);
}

}  // namespace
}  // namespace singa::test
