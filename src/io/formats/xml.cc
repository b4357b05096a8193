#include "io/formats/xml.h"

#include <expat.h>

#include <exception>
#include <memory>
#include <vector>

#include "core/check.h"

namespace singa::io {
namespace {

std::string_view LocalName(std::string_view name) { return name.substr(name.rfind(':') + 1); }

/// No exception may pass through expat, so it keeps the first.
struct XmlSession {
  XML_Parser parser;
  XmlHandler& handler;
  std::exception_ptr failure = {};

  template <typename Work>
  static void Call(void* data, const Work& work) noexcept {
    XmlSession& session = *static_cast<XmlSession*>(data);
    try {
      if (!session.failure) work(session.handler);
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
  XmlSession session{parser.get(), handler};
  XML_SetUserData(parser.get(), &session);
  XML_SetElementHandler(
      parser.get(),
      [](void* data, const char* name, const char** pairs) {
        XmlSession::Call(data, [&](XmlHandler& own) {
          own.Open(LocalName(name), XmlHandler::Attributes(pairs));
        });
      },
      [](void* data, const char* name) {
        XmlSession::Call(data, [&](XmlHandler& own) { own.Close(LocalName(name)); });
      });
  XML_SetCharacterDataHandler(parser.get(), [](void* data, const char* text, int size) {
    XmlSession::Call(data, [&](XmlHandler& own) { own.Text({text, static_cast<size_t>(size)}); });
  });
  std::vector<char> chunk(size_t{1} << 16);
  for (bool last = false; !last;) {
    const size_t size = read(chunk);
    last = size == 0;
    const XML_Status status =
        XML_Parse(parser.get(), chunk.data(), static_cast<int>(size), last ? 1 : 0);
    if (session.failure) std::rethrow_exception(session.failure);
    if (status != XML_STATUS_OK)
      Fail("{}: it is damaged: {}", source, XML_ErrorString(XML_GetErrorCode(parser.get())));
  }
}

}  // namespace singa::io
