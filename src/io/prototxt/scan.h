#pragma once

// What has to be found in a text before, or better than, Protobuf's parser finds it.

#include <optional>
#include <string>
#include <vector>

#include "io/prototxt/prototxt.h"
#include "io/prototxt/user_conf.h"

namespace singa::io {

/// A `user_conf` block, or an extension that stands for one.
struct LiftedBlock {
  struct Link {
    const google::protobuf::FieldDescriptor* field;
    int index;  ///< If the field is repeated.
  };

  std::vector<Link> trail;  ///< From the root to the `user_conf` field.
  int line, column;
  std::vector<WrittenOption> options;
};

struct Scan {
  /// With blanks in place of what Protobuf cannot parse, so that all else keeps its place.
  std::string text;
  std::vector<LiftedBlock> blocks;
  /// The first unknown field or enum value. Protobuf's parser finds them too, but it points past
  /// the word and does not tell what would have been right.
  std::optional<Problem> problem;
  /// Whether that lies in an extension or a `user_conf`, of which Protobuf would blame the start.
  bool stopped_in_block = false;
};

Scan ScanPrototxt(const std::string& text, const google::protobuf::Descriptor& root,
                  StrayExtensions stray);

std::optional<Problem> FindUnclosedBrace(const std::string& text);

}  // namespace singa::io
