#include "support/files.h"

#include <zlib.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "singa/record.pb.h"

namespace singa::test {

ScratchFolder::ScratchFolder() {
  std::string name = fs::temp_directory_path() / "singa-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = fs::absolute(name);
  fs::current_path(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::current_path(previous_, ignored);
  fs::remove_all(path_, ignored);
}

std::string ReadFile(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void WriteFile(const fs::path& path, const std::string& bytes) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush()) throw std::runtime_error("cannot write " + path.string());
}

void Damage(const fs::path& path) {
  std::string bytes = ReadFile(path);
  bytes.at(bytes.size() / 2) ^= 1;
  WriteFile(path, bytes);
}

Strings NamesIn(const fs::path& folder) {
  Strings names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::map<std::string, size_t> Fingerprint(const fs::path& folder) {
  std::map<std::string, size_t> hashes;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    hashes[entry.path().lexically_relative(folder)] =
        entry.is_directory() ? 0 : std::hash<std::string>()(ReadFile(entry));
  }
  return hashes;
}

Strings Split(const std::string& text, char separator) {
  Strings parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::map<std::string, size_t> RepeatableFingerprint(const fs::path& run) {
  auto hashes = Fingerprint(run);
  std::erase_if(hashes, [](const auto& file) {
    return file.first.starts_with("events.out.tfevents.") || file.first.starts_with("logs");
  });
  return hashes;
}

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

std::string Idx(char type, const std::vector<uint32_t>& shape, const std::string& values) {
  return std::string{0, 0, type, static_cast<char>(shape.size())} + BigEndian(shape) + values;
}

std::string Gzipped(const std::string& bytes) {
  gzFile file = gzopen("scratch.gz", "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  std::string packed = ReadFile("scratch.gz");
  fs::remove("scratch.gz");
  return packed;
}

std::string WithLength(const std::string& bytes) {
  const uint64_t size = bytes.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + bytes;
}

std::string Kv(const Strings& values) {
  std::string bytes;
  for (size_t i = 0; i < values.size(); ++i) {
    bytes += WithLength(std::to_string(i)) + WithLength(values[i]);
  }
  return bytes;
}

std::string PixelRecord(const std::string& pixels, int label, const std::vector<int>& shape) {
  RecordProto record;
  record.set_pixel(pixels);
  record.set_label(label);
  record.mutable_shape()->Add(shape.begin(), shape.end());
  return record.SerializeAsString();
}

std::string DataRecord(const std::vector<float>& values) {
  RecordProto record;
  record.mutable_data()->Add(values.begin(), values.end());
  return record.SerializeAsString();
}

}  // namespace singa::test
