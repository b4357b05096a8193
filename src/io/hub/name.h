#pragma once

// The names of repositories, revisions and files on the hub. Each becomes part of a path in the
// cache, so none is used before it has passed its check here.

#include <string>
#include <string_view>

namespace singa::io {

struct HubName {
  std::string repository;  ///< "OWNER/NAME"
  std::string revision = "main";
};

/// Whether it starts with "hf:".
bool IsHubName(std::string_view model);
/// Reads "hf:OWNER/NAME[@REVISION]". Throws InputError if it is malformed.
HubName ParseHubName(std::string_view model);
/// Throws InputError if ParseHubName could not have given this.
void CheckHubName(const HubName& name);

/// Forty small hexadecimal digits, as in a commit or in git's digest of a file.
bool IsSha1(std::string_view text);
/// Sixty-four of them.
bool IsSha256(std::string_view text);
/// Whether it is a relative path that cannot lead out of the folder that it is joined to.
bool IsInnerPath(std::string_view path);

}  // namespace singa::io
