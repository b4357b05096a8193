// CIFAR's binary batches. A record is its class, for CIFAR-100 after its coarse class, and then an
// image [3, 32, 32] of bytes.

#include <algorithm>
#include <array>
#include <deque>
#include <sstream>

#include "core/check.h"
#include "data/dataset.h"
#include "io/folder.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

constexpr uint64_t kPixels = 3 * 32 * 32;

struct Edition {
  const char* backend;
  uint64_t label_bytes;
  int classes;
  const char* names_file;

  uint64_t record_bytes() const { return label_bytes + kPixels; }
};
constexpr Edition kTen{"cifar10", 1, 10, "batches.meta.txt"};
constexpr Edition kHundred{"cifar100", 2, 100, "fine_label_names.txt"};

std::vector<io::Path> TrainingBatchesIn(const io::Path& folder, bool hundred) {
  std::vector<io::Path> files;
  for (int i = 1; i <= (hundred ? 1 : 5); ++i) {
    const io::Path file = folder / (hundred ? "train.bin" : fmt::format("data_batch_{}.bin", i));
    Require(io::Exists(file),
            "{}: this folder has no {}; name that of CIFAR's binary version, or one batch",
            folder.string(), file.filename().string());
    files.push_back(file);
  }
  return files;
}

std::vector<std::string> ReadClassNames(const io::Path& path, int classes) {
  if (!io::Exists(path)) return {};
  std::istringstream lines(io::ReadText(path, uint64_t{1} << 20));
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) names.push_back(line);
  }
  Require(std::ssize(names) == classes, "{}: it has {} names, and there are {} classes",
          path.string(), names.size(), classes);
  return names;
}

void RequireWholeRecords(const io::InputFile& file, const Edition& edition) {
  const std::string name = file.path().string();
  std::array<uint8_t, 2> start{};
  Require(file.size() >= start.size(), "{}: the file is empty", name);
  if (file.size() % edition.record_bytes() == 0) return;
  file.ReadAt(0, std::as_writable_bytes(std::span(start)));
  Require(start[0] != 0x80, "{}: this is CIFAR's Python version, and the binary one is needed",
          name);
  Require(start[0] != 0x1F || start[1] != 0x8B, "{}: this is compressed; unpack it first", name);
  const Edition& other = edition.classes == kTen.classes ? kHundred : kTen;
  Require(file.size() % other.record_bytes() != 0,
          "{}: its records are not those of \"{}\"; use backend: \"{}\"", name, edition.backend,
          other.backend);
  Fail("{}: the file is cut off in row {}, or is no batch of CIFAR's, whose rows have {} bytes",
       name, file.size() / edition.record_bytes() + 1, edition.record_bytes());
}

class CifarDataset final : public Dataset {
 public:
  CifarDataset(const io::Path& path, bool hundred) : edition_(hundred ? kHundred : kTen) {
    info_.source = info_.labels.source = path.string();
    info_.shape = {3, 32, 32};
    const std::vector<io::Path> batches =
        io::IsFolder(path) ? TrainingBatchesIn(path, hundred) : std::vector{path};
    for (const io::Path& batch : batches) Add(files_.emplace_back(batch));
    info_.labels.class_names =
        ReadClassNames(batches.front().parent_path() / edition_.names_file, edition_.classes);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    const size_t file = FileOf(index);
    files_[file].ReadAt((index - firsts_[file]) * edition_.record_bytes() + edition_.label_bytes,
                        sample);
  }

  std::string Locate(int64_t index) const override {
    const size_t file = FileOf(index);
    return fmt::format("{}: row {}", files_[file].path().string(), index - firsts_[file] + 1);
  }

 private:
  void Add(const io::InputFile& file) {
    RequireWholeRecords(file, edition_);
    firsts_.push_back(info_.size);
    for (uint64_t at = 0; at < file.size(); at += edition_.record_bytes(), ++info_.size) {
      uint8_t label = 0;
      file.ReadAt(at + edition_.label_bytes - 1, std::as_writable_bytes(std::span(&label, 1)));
      if (label >= edition_.classes) {
        Fail("{} has the label {}, and those of \"{}\" are from 0 to {}", Locate(info_.size), label,
             edition_.backend, edition_.classes - 1);
      }
      info_.labels.values.push_back(label);
    }
  }

  size_t FileOf(int64_t index) const {
    return std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
  }

  Edition edition_;
  std::deque<io::InputFile> files_;
  std::vector<int64_t> firsts_;  // The index of each file's first sample.
};

}  // namespace

std::shared_ptr<Dataset> OpenCifar(const io::Path& path, bool hundred) {
  return std::make_shared<CifarDataset>(path, hundred);
}

}  // namespace singa::data
