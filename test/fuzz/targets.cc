#include "fuzz/targets.h"

#include <nlohmann/json.hpp>
#include <webp/encode.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "cluster/starting_point.h"
#include "comm/link.h"
#include "comm/wire_header.h"
#include "data/dataset.h"
#include "data/image/image_list.h"
#include "data/open_input.h"
#include "data/statistic.h"
#include "fuzz/parts.h"
#include "io/checksum.h"
#include "io/formats/image.h"
#include "io/formats/safetensors.h"
#include "io/limits.h"
#include "singa/job/job.h"
#include "singa/tools/onnx.h"
#include "support/arrays.h"
#include "support/onnx_graph.h"
#include "support/pictures.h"
#include "train/checkpoint.h"
#include "train/exchange/gradient_codec.h"

namespace singa::test {
namespace {

void ReadEnds(const std::shared_ptr<data::Dataset>& dataset) {
  for (const int64_t index : {int64_t{0}, dataset->info().size - 1})
    data::ReadFloats(*dataset, index);
}

Strings JobSeeds() {
  Strings jobs;
  for (const char* file :
       {"examples/fashion_mnist/job.conf", "examples/pretrained/resnet18.conf",
        "examples/partitioning/pipeline.conf", "bench/jobs/gpt.conf", "test/job/old/lenet.conf",
        "test/job/old/char_gru.conf", "test/job/old/rbm2.conf", "test/job/old/rare_time.conf",
        "test/job/old/rare_inputs.conf", "test/job/old/rare_sizes.conf"})
    jobs.push_back(ReadFile(fs::path(SINGA_SOURCE_DIR) / file));
  return jobs;
}

Strings IdxSeeds() {
  const std::string bytes = Idx(kIdxByte, {2, 2, 3}, "twelve bytes");
  return {bytes, Gzipped(bytes), Idx(kIdxInt, {2}, BigEndian<int32_t>({1, -2})),
          Idx(kIdxFloat, {1, 2}, BigEndian<float>({0.5, 3}))};
}

void ParseIdx(const std::string& bytes) { ReadEnds(data::OpenIdx(Saved(bytes), {})); }

Strings KvFileSeeds() {
  return {Kv({PixelRecord("abcdef", 1, {2, 3}), PixelRecord("ghijkl", 0, {2, 3})}),
          Kv({DataRecord({1, 2}), DataRecord({3, 4})})};
}

void ParseKvFile(const std::string& bytes) {
  ReadEnds(data::OpenRecords(Saved(bytes), data::RecordContainer::kKvFile, false));
}

Strings StatisticSeeds() { return {Kv({DataRecord({1, 2})}), DataRecord({1, 2}), "0.5, 1 2\n"}; }

void ParseStatistic(const std::string& bytes) { data::ReadStatistic(Saved(bytes)); }

Strings ListSeeds() {
  return {"a.jpg 0\nfolder/b c.png 1\n", "file,label\r\n\"a.jpg\",cat\r\nb.png,dog\r\n", "a.jpg\n"};
}

void ParseList(const std::string& text) { data::ListImages(Saved(text)); }

Strings ArraySeeds() {
  const std::string samples = Npy("<f4", "2, 3", Bytes<float>({1, 2, 3, 4, 5, 6}));
  const Members both = {{"x", samples}, {"y", Npy("<i8", "2,", Bytes<int64_t>({0, 1}))}};
  return {samples, Npy("|u1", "1, 2, 2, 3", "twelve bytes", true, 2),
          Npy(">f8", "2,", BigEndian<double>({1, 2})), Npz(both), Npz(both, true, true)};
}

void ParseArrays(const std::string& bytes) {
  const bool archive = bytes.starts_with("PK");
  ReadEnds(data::OpenArrays({.path = Saved(bytes), .with_labels = archive}));
}

Strings NumberSeeds() {
  return {"1,0.5,-2e3\n0,7,8\n",
          "\xEF\xBB\xBF"
          "2, 1\r\n\r\n0, 3\r\n"};
}

void ParseNumbers(const std::string& text) { ReadEnds(data::OpenCsv(Saved(text), {})); }

Strings JsonSeeds() {
  return {
      R"({"ids": [1, 2], "x": [[0.5, 1], [2, 3]], "label": ["a", "b"]}
             {"ids": [3], "x": [[1, true]], "label": ["b"], "note": "}"})",
      R"([{"ids": 7, "x": 1e3, "y": [1, 0]}, {"ids": 9007199254740993, "x": -2, "y": [0, 1]}])"};
}

void ParseJsonRows(const std::string& text) {
  LayerProto input;
  input.set_type(kJsonInput);
  StoreProto& store = *input.mutable_store_conf();
  store.set_path(Saved(text, "input.jsonl"));
  store.add_field()->set_name("x");
  store.add_field()->set_name("ids");
  store.mutable_field(1)->set_integer(true);
  OpenInput(input)->Digest();
}

Drawing Oblong() { return Drawing::Plain(2, 3, {10, 20, 30}); }

Strings ExifSeeds() {
  Strings seeds;
  for (const bool big_endian : {false, true}) {
    const std::string jpeg = Jpeg(Oblong(), 6, big_endian);
    const size_t start = jpeg.find("Exif");
    seeds.push_back(jpeg.substr(start, static_cast<uint8_t>(jpeg[start - 1]) - 2));
  }
  return seeds;
}

/// The input is the content of a JPEG's APP1 segment, and no content makes the picture unreadable.
void ParseExif(const std::string& input) {
  const std::string content = input.substr(0, UINT16_MAX - 2);
  const std::string length = BigEndian<uint16_t>({static_cast<uint16_t>(content.size() + 2)});
  const io::Image image = io::DecodeImage(Jpeg(Oblong()).insert(2, "\xFF\xE1" + length + content));
  Expect(image.height * image.width == 6, "turning an image keeps its pixels");
}

std::string OblongWebp() {
  const std::string pixels = "eighteen RGB bytes";
  uint8_t* bytes = nullptr;
  const size_t size =
      WebPEncodeLosslessRGB(reinterpret_cast<const uint8_t*>(pixels.data()), 3, 2, 9, &bytes);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, WebPFree);
  return {reinterpret_cast<const char*>(bytes), size};
}

Strings PictureSeeds() {
  using namespace std::string_literals;
  const std::string bmp = "BM" +
                          Bytes<uint32_t>({70, 0, 54, 40, 2, 2, 0x180001, 0, 16, 0, 0, 0, 0}) +
                          "two rows of BGR.";
  const std::string gif = "GIF89a\1\0\1\0\x80\0\0abcdef,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s;
  std::string tiff = "II*\0"s + Little(14, 4) + "pixels" + Little(6, 2);
  // The width, the height, the bits, that 0 is black, and the place and the size of the strip.
  for (const auto& [tag, value] :
       std::map<int, int>{{256, 3}, {257, 2}, {258, 8}, {262, 1}, {273, 8}, {279, 6}})
    tiff += Little(tag, 2) + Little(3, 2) + Little(1, 4) + Little(value, 4);
  return {bmp,
          gif,
          tiff + Little(0, 4),
          OblongWebp(),
          Png(Oblong(), 16),
          Png(Drawing::Plain(2, 3, {1}), 2, {1, 2, 3, 4, 5, 6}, true)};
}

void ParsePicture(const std::string& bytes) {
  const io::Image image = io::DecodeImage(bytes, {.keeps_palette = bytes.size() % 2 == 0});
  Expect(image.height > 0 && image.width > 0 && image.channels >= 1 && image.channels <= 4 &&
             std::cmp_equal(image.bytes.size() + image.reals.size(),
                            image.height * image.width * image.channels),
         "an image has a value for each channel of each pixel");
}

io::TensorFile SomeTensors() {
  return {{{"singa.step", "3"}},
          {{"w", {"F32", {1, 2}, Bytes<float>({1, 2})}}, {"b", {"BF16", {1}, std::string("ab")}}}};
}

Strings TensorSeeds() {
  return {io::SerializeTensors(SomeTensors()),
          WithLength(R"({"__metadata__":{"format":"pt"},)"
                     R"("a":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},)"
                     R"("b":{"dtype":"F64","shape":[],"data_offsets":[4,12]}})") +
              "twelve bytes"};
}

void ParseTensors(const std::string& bytes) {
  for (const auto& [name, tensor] : io::ParseTensors(bytes, "input").tensors) tensor.ToFloats();
}

constexpr const char* kManifest = "checkpoint/step3/manifest.json";

Strings ManifestSeeds() {
  CheckpointFolder("checkpoint").Save({{3, 24, {8, {1.5}, {8}}}, SomeTensors(), SomeTensors()});
  return {ReadFile(kManifest)};
}

/// A checksum that is there is put right, as nothing would get past it otherwise.
void ParseManifest(const std::string& text) {
  auto manifest = nlohmann::json::parse(io::IsShallowJson(text) ? text : "", nullptr, false);
  const bool sealed = manifest.is_object() && manifest.erase("checksum") > 0;
  if (sealed) manifest["checksum"] = io::Checksum().Add(manifest.dump()).ToString();
  WriteFile(kManifest, sealed ? manifest.dump() : text);
  CheckpointFolder("checkpoint").Load(3);
}

Strings OnnxSeeds() {
  const auto ones = [](const Ints& shape) {
    return Constant::Of(shape, Floats(onnx::Product(shape), 1));
  };
  const std::map<std::string, Constant> known = {{"f", ones({2, 1, 2, 2})},
                                                 {"c", ones({2})},
                                                 {"w", ones({2, 2})},
                                                 {"0", Constant::OfIntegers({1}, {0})},
                                                 {"-1", Constant::OfIntegers({1}, {-1})}};
  return {GraphBytes({1, 5, 5},
                     {{"Conv",
                       "",
                       {"x", "f", "c"},
                       {"a"},
                       {{"pads", Ints{1, 1, 1, 1}}, {"strides", Ints{1, 1}}}},
                      {"BatchNormalization", "", {"a", "c", "c", "c", "c"}, {"b"}},
                      {"Relu", "", {"b"}, {"d"}},
                      {"MaxPool", "", {"d"}, {"e"}, {{"kernel_shape", Ints{2, 2}}}},
                      {"GlobalAveragePool", "", {"e"}, {"g"}},
                      {"Flatten", "", {"g"}, {"h"}},
                      {"Gemm", "", {"h", "w", "c"}, {"i"}, {{"transB", int64_t{1}}}},
                      {"Softmax", "", {"i"}, {"y"}}},
                     known),
          GraphBytes({2, 1},
                     {{"Shape", "", {"x"}, {"a"}},
                      {"Gather", "", {"a", "0"}, {"b"}},
                      {"Concat", "", {"b", "-1"}, {"d"}, {{"axis", int64_t{0}}}},
                      {"Reshape", "", {"x", "d"}, {"e"}},
                      {"MatMul", "", {"e", "w"}, {"g"}},
                      {"Mul", "", {"g", "c"}, {"h"}},
                      {"Add", "", {"h", "e"}, {"y"}}},
                     known),
          GraphBytes({1, 3},
                     {{"Clip", "", {"x"}, {"a"}, {{"min", -1.0F}, {"max", 6.0F}}},
                      {"Pad", "", {"a"}, {"y"}, {{"pads", Ints{0, 0, 2, 0, 0, 1}}}}},
                     known, 6)};
}

void ParseOnnx(const std::string& bytes) {
  ImportOnnx(Saved(bytes, "input.onnx"), "output.safetensors");
}

constexpr size_t kGradientElements = 4;

Strings MessageSeeds() {
  std::string stream;
  for (const uint64_t sequence : {2, 1, 1, 3}) {
    Msg msg;
    msg.postmark() = {.sequence = sequence, .acknowledged = sequence - 1};
    msg.add_frame(0);
    const std::string frame = Bytes(std::vector<uint32_t>(sequence % 2 == 0 ? 2 : 4, 1));
    stream +=
        Bytes<comm::WireHeader>({comm::HeaderOf(msg)}) + static_cast<char>(frame.size()) + frame;
  }
  return {stream};
}

void TakeGradient(const Msg& msg) {
  for (const auto kind : {ClusterProto().compression(), ClusterProto::kBF16, ClusterProto::kTopK}) {
    ClusterProto cluster;
    cluster.set_compression(kind);
    cluster.set_top_k_ratio(0.5);
    const GradientCodec codec(cluster);
    std::vector<float> sum(kGradientElements);
    if (codec.Fits(msg.frame(), sum.size())) codec.AddTo(sum, msg.frame());
  }
}

/// The input is messages of one frame: the header, a byte for the frame's length, and the frame.
void ParseMessages(const std::string& input) {
  uint64_t delivered = 0;
  comm::Link link(
      {}, [](const Msg&) {},
      [&](const Msg& msg) {
        Expect(msg.postmark().sequence == ++delivered, "messages arrive once and in order");
        TakeGradient(msg);
      });
  for (std::string_view rest = input; rest.size() > sizeof(comm::WireHeader);) {
    std::optional<Msg> msg = comm::ReadHeader(rest.substr(0, sizeof(comm::WireHeader)), 1);
    if (!msg) throw InputError("the header is refused");
    rest.remove_prefix(sizeof(comm::WireHeader));
    const std::string_view frame = rest.substr(1, static_cast<uint8_t>(rest.front()));
    rest.remove_prefix(1 + frame.size());
    msg->add_frame(frame.data(), frame.size());
    link.Send({});
    link.Receive(std::move(*msg));
  }
}

Strings StartSeeds() {
  return {StartingPoint{.position = {3, 24, {8, {1.5}, {8}}}, .params = {{}}, .shapes = "a net"}
              .Serialize()};
}

void ParseStart(const std::string& bytes) { StartingPoint::Parse(bytes); }

constexpr std::array kTargets = {FuzzTarget{"job", JobSeeds, ParseJob},
                                 FuzzTarget{"idx", IdxSeeds, ParseIdx},
                                 FuzzTarget{"kvfile", KvFileSeeds, ParseKvFile},
                                 FuzzTarget{"statistic", StatisticSeeds, ParseStatistic},
                                 FuzzTarget{"list", ListSeeds, ParseList},
                                 FuzzTarget{"npy", ArraySeeds, ParseArrays},
                                 FuzzTarget{"csv", NumberSeeds, ParseNumbers},
                                 FuzzTarget{"json", JsonSeeds, ParseJsonRows},
                                 FuzzTarget{"exif", ExifSeeds, ParseExif},
                                 FuzzTarget{"picture", PictureSeeds, ParsePicture},
                                 FuzzTarget{"safetensors", TensorSeeds, ParseTensors},
                                 FuzzTarget{"manifest", ManifestSeeds, ParseManifest},
                                 FuzzTarget{"onnx", OnnxSeeds, ParseOnnx},
                                 FuzzTarget{"messages", MessageSeeds, ParseMessages},
                                 FuzzTarget{"start", StartSeeds, ParseStart}};

}  // namespace

void ParseJob(const std::string& text) {
  if (text.find("plugin") != std::string::npos) return;  // That would run a library's code.
  const std::string resolved = Job::FromString(text).ToString();
  try {
    Job::FromString(resolved);
  } catch (const InputError& error) {
    throw std::logic_error(std::string("the resolved job is refused: ") + error.what());
  }
}

bool FuzzTarget::Accepts(const std::string& input) const {
  try {
    parse(input);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::span<const FuzzTarget> FuzzTargets() {
  static const std::vector<FuzzTarget> targets = [] {
    std::vector<FuzzTarget> all(kTargets.begin(), kTargets.end());
    for (const auto& part : {TextTargets(), TableTargets(), ModelTargets(), HubTargets()})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }();
  return targets;
}

}  // namespace singa::test
