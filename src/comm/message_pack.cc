#include "comm/message_pack.h"

#include "core/check.h"
#include "io/limits.h"

namespace singa::comm {
namespace {

/// Stops the parser, which recurses, before it could overflow the stack.
struct DepthGuard : nlohmann::detail::json_sax_acceptor<nlohmann::json> {
  int depth = 0;

  // NOLINTBEGIN(readability-identifier-naming, bugprone-derived-method-*): the parser calls them.
  bool start_object(size_t /*size*/) { return ++depth <= io::kMaxJsonNesting; }
  bool start_array(size_t /*size*/) { return ++depth <= io::kMaxJsonNesting; }
  bool end_object() { return --depth >= 0; }
  bool end_array() { return --depth >= 0; }
  // NOLINTEND(readability-identifier-naming, bugprone-derived-method-*)
};

}  // namespace

std::string Pack(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(value, bytes);
  return bytes;
}

nlohmann::json Unpack(std::string_view bytes, std::string_view name) {
  DepthGuard guard;
  const bool sound =
      nlohmann::json::sax_parse(bytes, &guard, nlohmann::json::input_format_t::msgpack);
  Require(guard.depth <= io::kMaxJsonNesting, "{} is damaged: it is nested more than {} deep", name,
          io::kMaxJsonNesting);
  Require(sound, "{} is damaged: it is not MessagePack", name);
  return nlohmann::json::from_msgpack(bytes);
}

}  // namespace singa::comm
