#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace singa::io {

/// Gets the parts of a document in their order. Names come without their prefixes.
class XmlHandler {
 public:
  class Attributes {
   public:
    explicit Attributes(const char** pairs) : pairs_(pairs) {}
    /// Returns an empty text for one that the element lacks.
    std::string_view operator[](std::string_view name) const;

   private:
    const char** pairs_;
  };

  virtual ~XmlHandler() = default;
  virtual void Open(std::string_view name, const Attributes& attributes) = 0;
  virtual void Text(std::string_view /*piece*/) {}
  virtual void Close(std::string_view /*name*/) {}
};

/// `read` fills a buffer with the next bytes, and returns how many, which is 0 only at the end.
/// Throws InputError, starting with `source`, and whatever the handler throws. It refuses a
/// document type, whose entities could expand, and what is too deep or too long to hold.
void ParseXml(const std::function<size_t(std::span<char>)>& read, const std::string& source,
              XmlHandler& handler);

}  // namespace singa::io
