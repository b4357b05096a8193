#pragma once

#include <functional>
#include <vector>

#include "data/image/image_list.h"
#include "predict/sample_reader.h"

namespace singa {

/// The pictures that a model is given to predict from. Every failure is an InputError.
class ImageFiles {
 public:
  /// `input` is the model's.
  ImageFiles(const LayerProto& input, SampleReader::Options options)
      : skips_(input.image_conf().skip_broken()), options_(std::move(options)) {}

  /// Takes a picture, or a folder or a list of them.
  void Add(const io::Path& path);

  size_t size() const { return files_.size(); }
  const io::Path& path(size_t index) const { return files_[index].path; }
  /// That of the list which names it, or 0.
  int64_t line(size_t index) const { return files_[index].line; }
  /// Returns a relative path with that ending for each picture: its own, without the folders that
  /// all share. Where two differ only in their endings, they keep those too.
  std::vector<io::Path> DistinctNames(const char* ending) const;

  /// Calls `use` on several threads with the number and the bytes of up to `count` pictures.
  /// Returns the numbers for which that has succeeded. With skip_broken, a notice names each of the
  /// others.
  std::vector<size_t> ForEach(size_t first, size_t count,
                              const std::function<void(size_t, std::string_view)>& use) const;

 private:
  struct File {
    io::Path path;
    std::shared_ptr<const data::ImageList> list;
    int64_t line = 0;
  };

  bool skips_;
  SampleReader::Options options_;
  std::vector<File> files_;
};

}  // namespace singa
