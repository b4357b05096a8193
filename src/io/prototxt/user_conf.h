#pragma once

// The `user_conf` block, whose fields no schema knows. Its values are kept as they were written.

#include <google/protobuf/text_format.h>

#include <string>
#include <vector>

#include "io/prototxt/tokens.h"
#include "singa/job.pb.h"

namespace singa::io {

struct WrittenOption {
  UserOptionProto option;
  int line, column;
};

/// Reads the value or the block that follows a field's name, and stops at the token after it. The
/// fields of a block are named `name.field`, or just `field` if `name` is empty. Throws InputError
/// about the current token.
void ReadOptions(Tokens& tokens, const std::string& name, std::vector<WrittenOption>& options);

/// Reads words that are joined by dots.
std::string ReadDottedName(Tokens& tokens);

/// Makes the printer write such blocks as they are read.
void PrintOptionsAsWritten(google::protobuf::TextFormat::Printer& printer);

/// From a string to a value as it is written, and back. A bare word stands for itself.
std::string Quoted(const std::string& text);
std::string Unquoted(const std::string& word);

}  // namespace singa::io
