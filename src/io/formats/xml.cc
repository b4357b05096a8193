#include "io/formats/xml.h"

#include <expat.h>

#include <exception>
#include <memory>
#include <vector>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

std::string_view LocalName(std::string_view name) { return name.substr(name.rfind(':') + 1); }

constexpr int kMostXmlDepth = 256;
constexpr size_t kLongestXmlTag = size_t{8} << 20;

/// No exception may pass through expat, so it keeps the first.
struct XmlSession {
  XML_Parser parser;
  XmlHandler& handler;
  const std::string& source;
  std::exception_ptr failure = {};
  int depth = 0;
  size_t held = 0;  ///< The bytes that expat has taken since it last called.

  template <typename Work>
  static void Call(void* data, const Work& work) noexcept {
    XmlSession& session = *static_cast<XmlSession*>(data);
    session.held = 0;
    try {
      if (!session.failure) work(session);
    } catch (...) {
      session.failure = std::current_exception();
      XML_StopParser(session.parser, XML_FALSE);
    }
  }
};

}  // namespace

std::string_view XmlHandler::Attributes::operator[](std::string_view name) const {
  for (const char** pair = pairs_; pair[0] != nullptr; pair += 2) {
    if (LocalName(pair[0]) == name) return pair[1];
  }
  return {};
}

void ParseXml(const std::function<size_t(std::span<char>)>& read, const std::string& source,
              XmlHandler& handler) {
  const std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser(XML_ParserCreate(nullptr),
                                                                       XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  XmlSession session{parser.get(), handler, source};
  XML_SetUserData(parser.get(), &session);
  XML_SetElementHandler(
      parser.get(),
      [](void* data, const char* name, const char** pairs) {
        XmlSession::Call(data, [&](XmlSession& own) {
          Require(++own.depth <= kMostXmlDepth, "{}: its XML is nested more than {} deep",
                  own.source, kMostXmlDepth);
          own.handler.Open(LocalName(name), XmlHandler::Attributes(pairs));
        });
      },
      [](void* data, const char* name) {
        XmlSession::Call(data, [&](XmlSession& own) {
          --own.depth;
          own.handler.Close(LocalName(name));
        });
      });
  XML_SetCharacterDataHandler(parser.get(), [](void* data, const char* text, int size) {
    XmlSession::Call(data,
                     [&](XmlSession& own) { own.handler.Text({text, static_cast<size_t>(size)}); });
  });
  XML_SetStartDoctypeDeclHandler(
      parser.get(), [](void* data, const char*, const char*, const char*, int) {
        XmlSession::Call(data, [](const XmlSession& own) {
          Fail("{}: its XML has a DOCTYPE, which singa does not read", own.source);
        });
      });
  std::vector<char> chunk(size_t{1} << 16);
  for (bool last = false; !last;) {
    const size_t size = read(chunk);
    last = size == 0;
    session.held += size;
    Require(session.held <= kLongestXmlTag, "{}: a tag or comment in its XML is longer than {}",
            source, FormatBytes(kLongestXmlTag));
    const XML_Status status =
        XML_Parse(parser.get(), chunk.data(), static_cast<int>(size), last ? 1 : 0);
    if (session.failure) std::rethrow_exception(session.failure);
    if (status != XML_STATUS_OK)
      Fail("{}: it is damaged: {}", source, XML_ErrorString(XML_GetErrorCode(parser.get())));
  }
}

}  // namespace singa::io
