#pragma once

#include <cstddef>

#include "data/text/chat/chat.h"
#include "data/text/jinja/value.h"

namespace singa::data {

/// A chat as a template sees it. It is made once for all renderings of the chat, which must outlive
/// it.
class ChatValues {
 public:
  /// Throws InputError if the chat's JSON is bad.
  explicit ChatValues(const Chat& chat);

  size_t bytes() const { return bytes_; }
  /// The list of the first `count` messages.
  jinja::Value Messages(size_t count) const {
    return jinja::Value::Of(jinja::Kind::kList, messages_.first(count));
  }
  jinja::Value tools() const { return tools_; }

 private:
  size_t bytes_;
  jinja::Budget budget_;
  jinja::Values messages_;
  jinja::Value tools_ = jinja::Value::None();
};

}  // namespace singa::data
