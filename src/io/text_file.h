#pragma once

// Text files as UTF-8 without a byte-order mark. A carriage return by itself becomes a newline.
// What does not decode is an InputError with its line.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "io/file.h"

namespace singa::io {

/// Reads a file that must be UTF-8, such as a job.
std::string ReadText(const Path& path, uint64_t limit);
/// Reads a data file in an encoding that iconv knows. Empty means UTF-8.
std::string ReadEncodedText(const InputFile& file, const std::string& encoding);
/// The same for the bytes of a file that have been read already.
std::string DecodeText(std::string_view bytes, const Path& source, const std::string& encoding);

/// A window that moves over a text, so that a file need not fit in memory.
class TextStream {
 public:
  /// Reads a file as ReadEncodedText does, except that it may be gzipped, and that CRLF becomes a
  /// newline too. A table in memory is read as JSON Lines.
  TextStream(const Path& path, const std::string& encoding);
  /// The window starts as all of `text`, which must outlive it.
  TextStream(std::string_view source, std::string_view text, int64_t line);
  /// The same for a text that it keeps.
  static std::unique_ptr<TextStream> Holding(std::string_view source, std::string text);
  TextStream(const TextStream&) = delete;
  TextStream& operator=(const TextStream&) = delete;
  ~TextStream();

  const std::string& source() const { return source_; }
  /// Whole characters. Reading more moves them in memory, but keeps their offsets.
  std::string_view window() const { return window_; }
  /// The line on which the window starts.
  int64_t line() const { return line_; }

  /// Makes the window longer, at least doubling it. Returns false at the end of the text.
  bool ReadMore();
  /// Reads until the window has that many bytes, and returns them, or all that are left.
  std::string_view Peek(size_t bytes);
  /// Moves the start of the window on, at most to its end.
  void Consume(size_t bytes);

 private:
  class File;

  std::string source_;
  std::unique_ptr<File> file_;  // Null once all is read.
  std::string buffer_;          // The window is its end.
  std::string_view window_;
  int64_t line_ = 1;
};

}  // namespace singa::io
