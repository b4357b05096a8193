#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>
#include <future>
#include <thread>

#include "io/durable.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/formats/idx.h"
#include "io/formats/kvfile.h"
#include "io/formats/safetensors.h"
#include "io/table/table_reader.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

class Files : public testing::Test {
  ScratchFolder folder_;
};
using IdxFile = Files;
using KvFile = Files;
using Safetensors = Files;
using DurableWrite = Files;
using Folder = Files;

io::IdxArray ParseIdx(const std::string& bytes) {
  WriteFile("x.idx", bytes);
  return io::ReadIdx("x.idx");
}

testing::AssertionResult IdxRefused(const std::string& bytes, const std::string& reason) {
  return Refuses([&] { ParseIdx(bytes); }, {"x.idx: ", reason});
}

template <typename T>
void ExpectIdxReads(char type, const std::vector<T>& values) {
  using Read = std::conditional_t<std::is_same_v<T, uint8_t>, uint8_t, float>;
  const std::string plain = Idx(type, {2, 1, 2}, BigEndian(values));
  for (const std::string& bytes : {plain, Gzipped(plain)}) {
    const io::IdxArray array = ParseIdx(bytes);
    EXPECT_EQ(array.shape.ToString(), "[2, 1, 2]");
    EXPECT_EQ(array.dtype, DTypeOf<Read>());
    std::vector<Read> read(values.size());
    ASSERT_EQ(array.bytes.size(), read.size() * sizeof(Read));
    std::memcpy(read.data(), array.bytes.data(), array.bytes.size());
    EXPECT_EQ(read, std::vector<Read>(values.begin(), values.end()));
  }
}

TEST_F(IdxFile, ReadsEveryElementTypeGzippedOrNot) {
  ExpectIdxReads<uint8_t>(0x08, {0, 1, 128, 255});
  ExpectIdxReads<int8_t>(0x09, {-128, -1, 0, 127});
  ExpectIdxReads<int16_t>(0x0B, {-32768, -2, 258, 32767});
  ExpectIdxReads<int32_t>(0x0C, {-100000, -1, 66051, 16777216});
  ExpectIdxReads<float>(0x0D, {-1.5F, 0, 3.6F, 1e30F});
  ExpectIdxReads<double>(0x0E, {-1.5, 0, 3.6, 1e30});
}

TEST_F(IdxFile, EveryTruncationIsRefused) {
  const std::string plain = Idx(kIdxByte, {3, 2}, "abcdef");
  for (const std::string& bytes : {plain, Gzipped(plain)}) {
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_TRUE(IdxRefused(bytes.substr(0, size), size < 4 ? "" : "cut off")) << size;
    }
  }
  EXPECT_TRUE(IdxRefused(Idx(kIdxByte, {3, 2}, "abc"), "in row 2; its header promises 3 rows"));
}

TEST_F(IdxFile, DamagedGzipIsRefused) {
  std::string bytes = Gzipped(Idx(kIdxByte, {3}, "abc"));
  bytes[bytes.size() - 6] ^= 1;  // In the checksum.
  EXPECT_TRUE(IdxRefused(bytes, "damaged"));
}

TEST_F(IdxFile, TrailingBytesAreRefused) {
  const std::string bytes = Idx(kIdxByte, {3}, "abcd");
  EXPECT_TRUE(IdxRefused(bytes, "goes on after the 3 rows"));
  EXPECT_TRUE(IdxRefused(Gzipped(bytes), "goes on after the 3 rows"));
}

TEST_F(IdxFile, WrongMagicIsRefused) {
  for (const std::string& bytes :
       {std::string("1,2,3\n4,5,6\n"), Idx(0x0A, {1}, "a"), Idx(kIdxByte, {}, "a")}) {
    EXPECT_TRUE(IdxRefused(bytes, "not an IDX file"));
    EXPECT_FALSE(io::IsIdx("x.idx"));
  }
}

TEST_F(IdxFile, ImpossibleSizesAreRefusedWithoutBeingAllocated) {
  EXPECT_TRUE(IdxRefused(Idx(0x0E, {1U << 31, 256}, "abc"), "cut off in row 1"));
  EXPECT_TRUE(IdxRefused(Idx(kIdxByte, {~0U, ~0U, ~0U}, "abc"), "4294967295"));
  EXPECT_TRUE(IdxRefused(Idx(kIdxByte, {0, 4}, ""), "holds no values"));
  EXPECT_TRUE(IdxRefused(Idx(kIdxByte, {1, 1, 1, 1, 1, 1, 1}, "a"), "axes"));
}

TEST_F(IdxFile, NonFiniteValuesNameTheirRow) {
  EXPECT_TRUE(IdxRefused(Idx(kIdxFloat, {2, 2}, BigEndian<float>({1, 2, NAN, 4})), "row 2"));
  EXPECT_TRUE(IdxRefused(Idx(kIdxFloat, {2}, BigEndian<float>({-INFINITY, 2})), "row 1"));
  EXPECT_TRUE(IdxRefused(Idx(0x0E, {2}, BigEndian<double>({1, 1e300})), "row 2"));
}

TEST_F(IdxFile, MissingFileOrFolderIsNamed) {
  EXPECT_TRUE(Refuses([] { io::ReadIdx("absent"); }, {"absent: cannot open"}));
  fs::create_directory("folder");
  EXPECT_TRUE(Refuses([] { io::ReadIdx("folder"); }, {"folder: this is a folder"}));
}

TEST_F(KvFile, ReadsAFileOrAFoldersShardInAnyOrder) {
  WriteFile("db/shard.dat", Kv({"first", "2nd"}) + WithLength("end") + WithLength(""));
  for (const char* path : {"db", "db/shard.dat"}) {
    const io::KvFile file(path);
    ASSERT_EQ(file.size(), 2);
    std::string value;
    file.Read(1, value);
    EXPECT_EQ(value, "2nd");
    file.Read(0, value);
    EXPECT_EQ(value, "first");
  }
}

TEST_F(KvFile, CutOffRecordIsAnErrorAndNotTheEnd) {
  const std::string bytes = Kv({"first", "second"});
  for (size_t size = Kv({"first"}).size() + 1; size < bytes.size(); ++size) {
    WriteFile("x.kv", bytes.substr(0, size));
    EXPECT_TRUE(Refuses([] { io::KvFile("x.kv"); }, {"x.kv: row 2 is cut off"})) << size;
  }
}

TEST_F(KvFile, NoRecordsOrAnEarlyEndMarkAreRefused) {
  WriteFile("x.kv", "");
  EXPECT_TRUE(Refuses([] { io::KvFile("x.kv"); }, {"x.kv", "no records"}));
  WriteFile("x.kv", Kv({"first", "", "third"}));
  EXPECT_TRUE(Refuses([] { io::KvFile("x.kv"); }, {"x.kv: row 2 is empty"}));
}

io::TensorFile SmallModel() {
  const auto tensor = [](const std::vector<int64_t>& shape, const std::vector<float>& values) {
    return io::StoredTensor::FromFloats(shape, values);
  };
  return {{{"singa.job", "name: \"é\"\n"}, {"singa.step", "12"}},
          {{"w", tensor({2, 3}, {1, 2, 3, 4, 5, -6.5F})},
           {"scalar", tensor({}, {7})},
           {"none", tensor({0, 2}, {})}}};
}

testing::AssertionResult Damaged(const std::string& bytes) {
  return Refuses([&] { io::ParseTensors(bytes, "m"); }, {"m: the file is damaged"});
}

TEST_F(Safetensors, RoundTrip) {
  const std::string bytes = io::SerializeTensors(SmallModel());
  WriteFile("m", bytes);
  const io::TensorFile file = io::ReadTensors("m");
  EXPECT_EQ(file.metadata.at("singa.job"), "name: \"é\"\n");
  EXPECT_EQ(file.tensors.at("w").shape, (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(file.tensors.at("w").ToFloats(), (std::vector<float>{1, 2, 3, 4, 5, -6.5F}));
  EXPECT_EQ(file.tensors.at("scalar").ToFloats(), std::vector<float>{7});
  EXPECT_EQ(io::SerializeTensors(file), bytes);
  EXPECT_EQ(bytes[0] % 8, 0) << "the values start at a multiple of 8";
}

TEST_F(Safetensors, ReadsAForeignFileWithoutOurMetadata) {
  const std::string tensors = R"("b":{"dtype":"F32","shape":[1],"data_offsets":[8,12]},
                                 "a":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})";
  const std::string data = std::string(8, 'x') + std::string{0, 0, '\xC0', '\x3F'};
  for (const char* start : {"{", R"({"__metadata__":{"format":"pt"},)"}) {
    const io::TensorFile file = io::ParseTensors(WithLength(start + tensors).append(data), "m");
    EXPECT_EQ(file.tensors.at("b").ToFloats(), std::vector<float>{1.5F});
    EXPECT_TRUE(Refuses([&] { file.tensors.at("a").ToFloats(); }, {"I64", "F32"}));
  }
}

TEST_F(Safetensors, HeaderThatDoesNotFitItsDataIsDamaged) {
  for (const char* entry :
       {R"("shape":[2],"data_offsets":[0,4])", R"("shape":[-1],"data_offsets":[0,4])",
        R"("shape":[1],"data_offsets":[4,0])",
        R"("shape":[4611686018427387905],"data_offsets":[0,4])", R"("shape":[1])"}) {
    EXPECT_TRUE(Damaged(WithLength(std::string(R"({"a":{"dtype":"F32",)") + entry + "}}") + "1234"))
        << entry;
  }
}

TEST_F(Safetensors, EveryTruncationIsReportedAsDamaged) {
  const std::string bytes = io::SerializeTensors(SmallModel());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_TRUE(Damaged(bytes.substr(0, size))) << size;
  }
  EXPECT_TRUE(Damaged(bytes + ' '));
}

TEST_F(Safetensors, EveryChangeOfOneByteIsReportedAsDamaged) {
  const std::string sound = io::SerializeTensors(SmallModel());
  for (size_t at = 0; at < sound.size(); ++at) {
    for (int change = 1; change < 256; ++change) {
      std::string bytes = sound;
      bytes[at] = static_cast<char>(bytes[at] ^ change);
      ASSERT_TRUE(Damaged(bytes)) << "byte " << at << " xor " << change << " of " << sound;
    }
  }
}

TEST_F(DurableWrite, ReplacesAFileAndTheRemainsOfACrash) {
  WriteFile("file", "the old and longer content");
  WriteFile(io::StagingPath("file"), "remains");
  io::WriteDurably("file", "new");
  EXPECT_EQ(ReadFile("file"), "new");
  EXPECT_EQ(NamesIn("."), Strings{"file"});
}

TEST_F(DurableWrite, FailureNamesTheFileAndLeavesWhatWasThere) {
  WriteFile("taken/mine", "kept");
  const auto before = Fingerprint(".");
  EXPECT_TRUE(Fails([] { io::WriteDurably("taken", "new"); }, {"taken: cannot write"}));
  EXPECT_TRUE(Fails([] { io::WriteDurably("absent/file", "new"); }, {"absent/", "cannot write"}));
  EXPECT_TRUE(Fails([] { io::MakeFolder("taken/mine/sub"); }, {"taken/mine: cannot create"}));
  EXPECT_EQ(Fingerprint("."), before);
}

TEST_F(DurableWrite, MakesAndRemovesFoldersWithoutFollowingLinks) {
  WriteFile("mine/file", "kept");
  io::MakeFolder("a/b/c/");
  fs::create_directory_symlink(fs::absolute("mine"), "a/b/c/link");
  io::Remove("a/b");
  io::Remove("a/never there");
  EXPECT_EQ(NamesIn("a"), Strings{});
  EXPECT_EQ(ReadFile("mine/file"), "kept");
}

TEST_F(DurableWrite, LockHasOneHolderAtATime) {
  io::OutputFile first("lock");
  io::OutputFile second("lock");
  EXPECT_TRUE(first.TryLock());
  EXPECT_FALSE(second.TryLock());
  first.Close();
  EXPECT_TRUE(second.TryLock());
}

TEST_F(Folder, IsListedInOrderAndAMissingOneIsEmpty) {
  for (const char* file : {"top/b", "top/c/inner", "top/a"}) WriteFile(file, "x");
  EXPECT_EQ(io::EntriesOf("top"), (std::vector<io::Path>{"top/a", "top/b", "top/c"}));
  EXPECT_TRUE(io::IsFolder("top/c"));
  for (const char* path : {"absent", "top/a"}) {
    EXPECT_FALSE(io::IsFolder(path)) << path;
    EXPECT_TRUE(io::EntriesOf(path).empty()) << path;
  }
}

TEST_F(Folder, OneThatCannotBeListedIsNamed) {
  fs::create_symlink("circle", "circle");  // Unlike permissions, this stops root too.
  EXPECT_FALSE(io::IsFolder("circle"));
  EXPECT_TRUE(Refuses([] { io::EntriesOf("circle"); }, {"circle: cannot list: "}));
  std::error_code error;
  EXPECT_TRUE(io::EntriesOf("circle", error).empty());
  EXPECT_EQ(error.value(), ELOOP);
}

/// The flags of this process's descriptors for that file.
std::vector<int> DescriptorFlagsOf(const fs::path& file) {
  std::vector<int> flags;
  for (const std::string& number : NamesIn("/proc/self/fd")) {
    std::error_code closed;
    if (fs::read_symlink("/proc/self/fd/" + number, closed) == fs::canonical(file))
      flags.push_back(fcntl(std::stoi(number), F_GETFD));
  }
  return flags;
}

TEST_F(IdxFile, NoChildInheritsItsDescriptor) {
  ASSERT_EQ(mkfifo("x.idx", S_IRWXU), 0);
  const int writer = open("x.idx", O_RDWR | O_CLOEXEC);
  ASSERT_GE(writer, 0);
  std::future<io::IdxArray> array =
      std::async(std::launch::async, [] { return io::ReadIdx("x.idx"); });
  const std::string bytes = Idx(kIdxByte, {3}, "abc");
  EXPECT_EQ(write(writer, bytes.data(), bytes.size()), std::ssize(bytes));
  // Once the reader has taken these, it holds its descriptor until the pipe ends.
  for (int unread = 1, tries = 0; unread > 0 && tries < 10000; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ioctl(writer, FIONREAD, &unread);
  }
  EXPECT_EQ(DescriptorFlagsOf("x.idx"), (std::vector{FD_CLOEXEC, FD_CLOEXEC}));
  close(writer);
  EXPECT_EQ(array.get().shape.ToString(), "[3]");
  EXPECT_TRUE(DescriptorFlagsOf("x.idx").empty());
}

TEST(TableFile, APipeIsReadOnce) {
  const std::string text = "x\n1,5\n2,5\n";
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  ASSERT_EQ(write(ends[1], text.data(), text.size()), std::ssize(text));
  close(ends[1]);
  const io::Table table =
      io::ReadTable("/proc/self/fd/" + std::to_string(ends[0]), {.expected = {"x"}});
  close(ends[0]);
  EXPECT_EQ(table.names(), Strings{"x"});
  ASSERT_EQ(table.rows(), 2U);
  EXPECT_EQ(table.columns[0].back(), "2,5");
}

TEST(DelimitedText, ANumberHasAtMostOneSign) {
  EXPECT_EQ(io::ParseNumber("+5"), 5.0);
  EXPECT_EQ(io::ParseNumber("-5"), -5.0);
  for (const char* cell : {"+-5", "-+5", "++5", "--5", "+", ""})
    EXPECT_FALSE(io::ParseNumber(cell).has_value()) << cell;
}

}  // namespace
}  // namespace singa::test
