#include "io/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include "core/check.h"
#include "io/formats/gzip.h"
#include "io/memory/memory_rows.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

constexpr std::string_view kEncodingAdvice =
    "name the file's encoding with --encoding or store_conf.encoding, such as windows-1252 or "
    "UTF-16";

int64_t CountLines(std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1))
    ++count;
  return count;
}

/// Decodes a file whose bytes may come in parts.
class TextDecoder {
 public:
  /// `advice` ends the message about a file that does not decode.
  TextDecoder(const Path& path, const std::string& encoding, std::string_view advice)
      : source_(path), encoding_(encoding.empty() ? "UTF-8" : encoding), advice_(advice) {
    iconv_t opened = iconv_open("UTF-8", encoding_.c_str());
    RequireField(reinterpret_cast<intptr_t>(opened) != -1, "store_conf.encoding",
                 "there is no encoding \"{}\"; `iconv --list` prints their names", encoding);
    converter_.reset(opened);
  }

  /// Leaves in `raw` the start of a character that the next part ends.
  std::string Decode(std::string& raw, bool last) {
    std::string text = std::exchange(held_, {});
    const bool decoded = Convert(raw, text, last);
    if (!started_ && !text.empty()) {
      started_ = true;
      if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    }
    if (!last && decoded && text.ends_with('\r')) {
      held_ = "\r";
      text.pop_back();
    }
    for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
      if (text[at + 1] != '\n') text[at] = '\n';
    }
    const size_t zero = text.find('\0');
    line_ += CountLines(std::string_view(text).substr(0, zero));
    if (decoded && zero == std::string::npos) return text;
    Fail("{}:{}: this is not {} text{}; {}", source_, line_, encoding_,
         zero == std::string::npos ? "" : ", as it has a zero byte", advice_);
  }

 private:
  /// Returns false if it met bytes that do not decode.
  bool Convert(std::string& raw, std::string& text, bool last) {
    Reserve(source_, text, raw.size());
    char* in = raw.data();
    size_t left = raw.size();
    std::array<char, 1 << 16> chunk{};
    int error = E2BIG;
    while (error == E2BIG) {
      char* out = chunk.data();
      size_t room = chunk.size();
      error = iconv(converter_.get(), &in, &left, &out, &room) == SIZE_MAX ? errno : 0;
      text.append(chunk.data(), out);
    }
    raw.erase(0, raw.size() - left);
    return error == 0 || (error == EINVAL && !last);
  }

  std::string source_, encoding_;
  std::string_view advice_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  bool started_ = false;
  std::string held_;  // A carriage return, until it is known whether a newline follows.
  int64_t line_ = 1;
};

std::string DecodeAll(const InputFile& file, uint64_t limit, const std::string& encoding,
                      std::string_view advice) {
  TextDecoder decoder(file.path(), encoding, advice);
  std::string raw = file.ReadAll(limit);
  return decoder.Decode(raw, true);
}

}  // namespace

std::string ReadText(const Path& path, uint64_t limit) {
  return DecodeAll(InputFile(path), limit, "UTF-8", "save it as UTF-8");
}

std::string ReadEncodedText(const InputFile& file, const std::string& encoding) {
  return DecodeAll(file, UINT64_MAX, encoding, kEncodingAdvice);
}

std::string DecodeText(std::string_view bytes, const Path& source, const std::string& encoding) {
  std::string raw(bytes);
  return TextDecoder(source, encoding, kEncodingAdvice).Decode(raw, true);
}

/// Once a regular file has shown to be long, another thread decodes its next part. A pipe could
/// keep that thread waiting for ever.
class TextStream::File {
 public:
  File(const Path& path, const std::string& encoding)
      : input_(path), decoder_(path, encoding, kEncodingAdvice) {
    std::error_code ignored;
    is_regular_ = std::filesystem::is_regular_file(path, ignored);
  }

  struct Part {
    std::string text;  ///< Without carriage returns.
    bool last;
  };

  Part Next() {
    constexpr int kPartsOfAShortFile = 16;
    Part part = ahead_.valid() ? ahead_.get() : Read(size_t{1} << 16);
    if (!part.last && is_regular_ && ++parts_ > kPartsOfAShortFile)
      ahead_ = std::async([this] { return Read(size_t{1} << 19); });
    return part;
  }

 private:
  Part Read(size_t bytes) {
    const size_t before = raw_.size();
    raw_.resize(before + bytes);
    const size_t got = input_.ReadSome(std::span(raw_).subspan(before));
    Require(!input_.cut_off(), "{}: the gzip data is cut off", input_.name());
    raw_.resize(before + got);
    std::string text = decoder_.Decode(raw_, got == 0);
    if (text.find('\r') != std::string::npos) std::erase(text, '\r');
    return {std::move(text), got == 0};
  }

  GzipReader input_;
  TextDecoder decoder_;
  std::string raw_;
  bool is_regular_ = false;
  int64_t parts_ = 0;
  std::future<Part> ahead_;  // It is last, so that its thread ends before the others do.
};

TextStream::TextStream(const Path& path, const std::string& encoding) : source_(path) {
  if (const std::shared_ptr<const MemoryData> data = FindInMemory(path); data && data->has_rows()) {
    source_ = data->source();
    window_ = buffer_ = JsonLinesOf(data);
  } else {
    file_ = std::make_unique<File>(path, encoding);
  }
}

TextStream::TextStream(std::string_view source, std::string_view text, int64_t line)
    : source_(source), window_(text), line_(line) {}

std::unique_ptr<TextStream> TextStream::Holding(std::string_view source, std::string text) {
  auto stream = std::make_unique<TextStream>(source, std::string_view(), 1);
  std::erase(text, '\r');
  stream->window_ = stream->buffer_ = std::move(text);
  return stream;
}

TextStream::~TextStream() = default;

bool TextStream::ReadMore() {
  if (!file_) return false;
  const size_t before = window_.size();
  buffer_.erase(0, buffer_.size() - before);
  window_ = buffer_;
  while (file_ && window_.size() <= 2 * before) {
    const auto [text, last] = file_->Next();
    Reserve(source_, buffer_, buffer_.size() + text.size());
    window_ = buffer_ += text;
    if (last) file_.reset();
  }
  return window_.size() > before;
}

std::string_view TextStream::Peek(size_t bytes) {
  while (window_.size() < bytes && ReadMore()) {
  }
  return window_.substr(0, bytes);
}

void TextStream::Consume(size_t bytes) {
  const std::string_view passed = window_.substr(0, bytes);
  line_ += CountLines(passed);
  window_.remove_prefix(passed.size());
}

}  // namespace singa::io
