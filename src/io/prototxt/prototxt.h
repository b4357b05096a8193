#pragma once

// Protobuf's text format, with errors that say where and suggest what was meant.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace google::protobuf {
class Descriptor;
class EnumDescriptor;
class FieldDescriptor;
class Message;
}  // namespace google::protobuf

namespace singa::io {

/// Where each field of a message was written. Fields are named by paths, as in
/// "neuralnet.layer[2].pooling_conf.pad".
class SourceMap {
 public:
  /// `source` is the answer for a path of which no part was written.
  explicit SourceMap(std::string source = {}) : source_(std::move(source)) {}

  /// Replaces what is known of `path` and all that it contains.
  void Set(const std::string& path, std::string where);

  /// Such as "job.conf:12:3": the place of the field, or else of the nearest one around it.
  std::string Locate(std::string path) const;

 private:
  std::string source_;
  std::map<std::string, std::string> places_;
};

/// The path of `field` in the message at `parent`. `index` matters only for a repeated field.
std::string FieldPath(std::string_view parent, const google::protobuf::FieldDescriptor& field,
                      int index);

/// An extension that no linked schema defines is read as the `user_conf` of its message. This is
/// about those in a message that has none.
enum class StrayExtensions : uint8_t { kRefuse, kDrop };

/// Parses `text`, which messages call `source`. Throws InputError.
SourceMap ParsePrototxt(const std::string& text, const std::string& source,
                        google::protobuf::Message& message,
                        StrayExtensions stray = StrayExtensions::kRefuse);

std::string PrintPrototxt(const google::protobuf::Message& message);

/// Throws InputError, with the nearest name, if there is no such field.
const google::protobuf::FieldDescriptor& FindField(const google::protobuf::Descriptor& message,
                                                   const std::string& name);

}  // namespace singa::io
