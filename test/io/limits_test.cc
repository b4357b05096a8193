// Files past the limits of docs/formats.md. The large ones are sparse, and are never read.

#include "io/limits.h"

#include <nlohmann/json.hpp>

#include "data/dataset.h"
#include "io/checksum.h"
#include "io/file_tree.h"
#include "io/formats/image.h"
#include "io/formats/safetensors.h"
#include "io/table/table_reader.h"
#include "support/tiny_job.h"
#include "train/checkpoint.h"

namespace singa::test {
namespace {

using Limits = TinyJob;

constexpr uint64_t kBeyondMemory = uint64_t{1} << 43;

void WriteSparse(const fs::path& path, const std::string& start, uint64_t size) {
  WriteFile(path, start);
  fs::resize_file(path, size);
}

std::string Nested(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST_F(Limits, AFileBeyondMemoryIsNotRead) {
  WriteSparse("huge.csv", "a,b\n", kBeyondMemory);
  EXPECT_TRUE(
      Refuses([] { io::InputFile("huge.csv").ReadAll(); }, {"huge.csv: ", "machine's memory"}));
}

TEST_F(Limits, AFileMayBeAsLargeAsItsLimit) {
  WriteFile("five", "12345");
  EXPECT_EQ(io::InputFile("five").ReadAll(5), "12345");
  EXPECT_TRUE(Refuses([] { io::InputFile("five").ReadAll(4); }, {"five: ", "its purpose"}));
  EXPECT_TRUE(Refuses([] { io::InputFile("/dev/zero").ReadAll(4); }, {"its purpose"}));
}

TEST_F(Limits, ImageFile) {
  WriteSparse("film.jpg", "\xFF\xD8\xFF", io::kMaxImageFileBytes + 1);
  EXPECT_TRUE(Refuses([] { io::FileTree().Read("film.jpg", io::kMaxImageFileBytes); },
                      {"film.jpg: the file is over 1"}));
}

TEST_F(Limits, ATensorFileIsJudgedByItsFirstBytes) {
  const auto read = [] { io::ReadTensors("x"); };
  WriteSparse("x", "this is some other kind of file", kBeyondMemory);
  EXPECT_TRUE(Refuses(read, {"x: ", "does not start with a header"}));
  const uint64_t size = io::kMaxTensorHeaderBytes + 1;
  WriteSparse("x", std::string(reinterpret_cast<const char*>(&size), 8) + "{", kBeyondMemory);
  EXPECT_TRUE(Refuses(read, {"x: ", "its header has 100000001 bytes"}));
  WriteFile("x", WithLength("{\"a\":" + Nested(100) + "}"));
  EXPECT_TRUE(Refuses(read, {"x: ", "nested more than 64 deep"}));
}

TEST_F(Limits, OnlyBracketsOutsideStringsNest) {
  EXPECT_TRUE(io::IsShallowJson(Nested(64) + Nested(64)));
  EXPECT_FALSE(io::IsShallowJson(Nested(65)));
  EXPECT_TRUE(io::IsShallowJson(R"("\")" + Nested(65) + "\""));
  EXPECT_FALSE(io::IsShallowJson(R"("\\")" + Nested(65)));
  EXPECT_FALSE(io::IsShallowJson("]]" + Nested(65)));
}

TEST_F(Limits, AResumePassesOverAManifestThatIsTooDeepOrTooLarge) {
  const Strings often = {"checkpoint_freq=5"};
  Train(often);
  const std::string model = ReadFile("run/model.safetensors");
  WriteFile("run/checkpoint/step20/manifest.json", "{\"checksum\":" + Nested(1000000) + "}");
  WriteSparse("run/checkpoint/step15/manifest.json", "{", io::kMaxManifestBytes + 1);
  Resume(often);
  EXPECT_TRUE(
      Says(notices, {"nested more than 64 deep", "step15/manifest.json: the file is over"}));
  EXPECT_EQ(ReadFile("run/model.safetensors"), model);
}

TEST_F(Limits, ACountInJsonIsAWholeNumber) {
  for (const std::string count : {"1.5", "1e60"}) {
    const std::string tensors =
        WithLength(R"({"w":{"dtype":"F32","data_offsets":[0,4],"shape":[)" + count + "]}}") +
        "four";
    EXPECT_TRUE(Refuses([&] { io::ParseTensors(tensors, "x"); }, {"x: ", "not in whole numbers"}));

    const CheckpointFolder folder("checkpoint");
    folder.Save({.position = {.step = 3}});
    auto manifest = nlohmann::json::parse(ReadFile("checkpoint/step3/manifest.json"));
    manifest.erase("checksum");
    manifest["samples"] = std::stod(count);
    manifest["checksum"] = io::Checksum().Add(manifest.dump()).ToString();
    WriteFile("checkpoint/step3/manifest.json", manifest.dump());
    EXPECT_TRUE(Refuses([&] { folder.Load(3); }, {"manifest.json: ", "not a whole number"}));
  }
}

TEST_F(Limits, Rows) {
  const std::string longest(io::kMaxRowBytes, '1');
  EXPECT_EQ(io::ParseRecords("a\n" + longest, ',', "t").size(), 2U);
  EXPECT_TRUE(Refuses([&] { io::ParseRecords("a\n2," + longest, ',', "t"); },
                      {"t:2: this row is longer than 64"}));
  EXPECT_TRUE(Refuses([&] { io::ParseRecords("a\n\"\n" + longest + "\"", ',', "t"); },
                      {"t:3: this row is longer than 64"}));
  WriteFile("x.csv", "1,2\n2," + longest);
  EXPECT_TRUE(Refuses([] { data::OpenCsv("x.csv", {}); }, {"x.csv: row 2 is longer than 64"}));
}

TEST_F(Limits, Cells) {
  const std::string widest = "a" + std::string(io::kMaxColumns - 1, ',');
  EXPECT_EQ(io::ParseRecords(widest, ',', "t").at(0).cells.size(), io::kMaxColumns);
  EXPECT_TRUE(Refuses([&] { io::ParseRecords(widest + ",", ',', "t"); },
                      {"t:1: this row has more than 1048576 cells"}));
}

}  // namespace
}  // namespace singa::test
