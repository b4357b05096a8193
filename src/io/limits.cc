#include "io/limits.h"

namespace singa::io {

bool IsShallowJson(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxJsonNesting; ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++at;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  return depth <= kMaxJsonNesting;
}

}  // namespace singa::io
