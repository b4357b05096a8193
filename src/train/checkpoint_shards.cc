#include "train/checkpoint_shards.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <random>
#include <regex>

#include "comm/collective.h"
#include "core/check.h"
#include "io/durable.h"
#include "io/folder.h"
#include "io/json.h"
#include "io/limits.h"

namespace singa {
namespace {

constexpr const char* kShardsKey = "singa.shards";

/// model.safetensors has model.shard0.safetensors and so on.
io::Path ShardPath(const io::Path& folder, const std::string& stem, size_t worker) {
  return folder / fmt::format("{}.shard{}.safetensors", stem, worker);
}

io::LazyBytes Concatenated(std::vector<io::LazyBytes> pieces) {
  uint64_t size = 0;
  for (const io::LazyBytes& piece : pieces) size += piece.size();
  return {size, [pieces = std::move(pieces)](uint64_t offset, std::span<std::byte> bytes) {
            for (const io::LazyBytes& piece : pieces) {
              const uint64_t skipped = std::min(offset, piece.size());
              const uint64_t count = std::min<uint64_t>(bytes.size(), piece.size() - skipped);
              if (count > 0) piece.Read(skipped, bytes.first(count));
              bytes = bytes.subspan(count);
              offset -= skipped;
            }
          }};
}

io::LazyBytes InRowMajor(const io::LazyBytes& floats, int64_t row, int64_t channels) {
  return {floats.size(), [=](uint64_t offset, std::span<std::byte> bytes) {
            const uint64_t row_bytes = row * sizeof(float);
            const uint64_t first = offset / row_bytes * row_bytes;
            std::vector<std::byte> rows((offset + bytes.size() - first + row_bytes - 1) /
                                        row_bytes * row_bytes);
            floats.Read(first, rows);
            ToRowMajor(rows, row, channels, sizeof(float));
            std::ranges::copy(std::span(rows).subspan(offset - first, bytes.size()), bytes.begin());
          }};
}

/// Returns nothing if the pieces do not make up such a tensor.
std::optional<io::StoredTensor> JoinTensor(const std::string& name, const nlohmann::json& entry,
                                           std::span<const io::TensorFile> shards) {
  std::vector<io::LazyBytes> pieces;
  for (const io::TensorFile& shard : shards) {
    if (const auto piece = shard.tensors.find(name); piece != shard.tensors.end())
      pieces.push_back(piece->second.bytes);
  }
  io::StoredTensor whole{"F32", entry.at("shape"), Concatenated(std::move(pieces))};
  double bytes = sizeof(float);
  for (const int64_t size : whole.shape) bytes *= static_cast<double>(std::max<int64_t>(size, 0));
  if (bytes == 0 || bytes != static_cast<double>(whole.bytes.size())) return std::nullopt;
  if (!entry.at("channels_last").get<bool>()) return whole;
  if (whole.shape.size() < 2) return std::nullopt;
  whole.bytes = InRowMajor(whole.bytes, whole.size() / whole.shape[0], whole.shape[1]);
  return whole;
}

}  // namespace

bool IsShardName(const std::string& name) {
  static const std::regex pattern(R"((model|updater)\.shard\d+\.safetensors)");
  return std::regex_match(name, pattern);
}

bool MakeSharedFolder(comm::Collective& group, const io::Path& folder) {
  // Another machine may have a folder of that name, but none with this file in it.
  std::string token;
  if (group.rank() == 0) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    io::MakeFolder(folder);
    std::random_device random;
    token = fmt::format(".{:08x}{:08x}", random(), random());
    io::OutputFile(folder / token).Append("");
  }
  token = group.Share(token).front();
  std::array<float, 1> blind = {io::Exists(folder / token) ? 0.0F : 1.0F};
  group.Sum(blind);
  if (group.rank() == 0) io::Remove(folder / token);
  return blind[0] == 0;
}

std::string WriteShard(comm::Collective& group, const NamedTensors& tensors, const io::Path& path) {
  io::TensorFile shard;
  nlohmann::json index = {{"stem", path.stem().string()}};
  for (const auto& [name, held] : tensors) {
    if (held.tensor.size() > 0) shard.tensors[name] = StoreLive(held.tensor);
    index["tensors"][name] = {{"shape", std::vector(held.whole.begin(), held.whole.end())},
                              {"channels_last", held.piece && held.piece->channels > 1}};
  }
  const io::Path own = ShardPath(path.parent_path(), path.stem(), group.rank());
  io::WriteDurably(own, io::StreamTensors(shard));
  index["digests"] = group.Share(io::StatedDigestOf(io::ReadMetadata(own)));
  return index.dump();
}

void RemoveShard(int worker, const io::Path& path) {
  std::error_code ignored;
  std::filesystem::remove(ShardPath(path.parent_path(), path.stem(), worker), ignored);
}

void LeaveToShards(const std::string& index, io::TensorFile& file) {
  const auto parsed = nlohmann::json::parse(index);
  for (const auto& entry : parsed.at("tensors").items()) file.tensors.erase(entry.key());
  file.metadata[kShardsKey] = index;
}

void JoinShards(io::TensorFile& file, const io::Path& path) {
  const auto note = file.metadata.extract(kShardsKey);
  if (!note) return;
  const auto require = [&](bool sound) {
    Require(sound, "{}: its {} is damaged", path.string(), kShardsKey);
  };
  std::error_code ignored;
  const io::Path folder =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored).parent_path();
  try {
    const auto index = nlohmann::json::parse(io::IsShallowJson(note.mapped()) ? note.mapped() : "");
    require(!io::HasStrayReal(index));
    std::vector<io::TensorFile> shards;
    for (const auto& digest : index.at("digests")) {
      const io::Path shard = ShardPath(folder, index.at("stem"), shards.size());
      require(IsShardName(shard.filename()) && shard.parent_path() == folder);
      Require(io::Exists(shard),
              "{}: some of its tensors are in {}, which is not beside it; copy the checkpoint's "
              "whole folder",
              path.string(), shard.filename().string());
      Require(digest == io::StatedDigestOf(shards.emplace_back(io::ReadTensors(shard))),
              "{}: it is a shard of another checkpoint", shard.string());
    }
    for (const auto& entry : index.at("tensors").items()) {
      std::optional<io::StoredTensor> whole = JoinTensor(entry.key(), entry.value(), shards);
      require(whole.has_value());
      if (whole) file.tensors[entry.key()] = std::move(*whole);
    }
  } catch (const nlohmann::json::exception&) {
    require(false);
  }
}

}  // namespace singa
