#include "io/formats/gzip.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "core/check.h"

namespace singa::io {
namespace {

/// The stream owns a descriptor of its own, which no child process inherits.
gzFile OpenStream(const Path& path) {
  const InputFile file(path);
  const int descriptor = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) Fail<Error>("{}: cannot open: {}", path.string(), LastError());
  gzFile stream = gzdopen(descriptor, "rb");
  if (stream == nullptr) {
    close(descriptor);
    Fail<Error>("{}: cannot open: out of memory", path.string());
  }
  return stream;
}

}  // namespace

GzipReader::GzipReader(const Path& path) : name_(path), stream_(OpenStream(path), gzclose) {
  gzbuffer(stream_.get(), 1 << 15);
}

size_t GzipReader::ReadSome(std::span<char> bytes) {
  const int got = gzread(stream_.get(), bytes.data(), bytes.size());
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  if (status == Z_ERRNO) Fail("{}: cannot read: {}", name_, LastError());
  Require(got >= 0, "{}: the gzip data is damaged", name_);
  cut_off_ = cut_off_ || status == Z_BUF_ERROR;  // zlib 1.3.2 forgets it in the next read.
  return got;
}

}  // namespace singa::io
