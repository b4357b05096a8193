#include "io/hub/name.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

constexpr std::string_view kHubPrefix = "hf:";

bool HasOnly(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

bool IsHex(std::string_view text) { return HasOnly(text, "0123456789abcdef"); }

/// The cache joins the owner and the name with "--", so neither may be confused with that.
bool IsOwnerOrName(std::string_view part) {
  constexpr size_t kLongest = 96;
  return !part.empty() && part.size() <= kLongest &&
         HasOnly(Lowered(std::string(part)), "abcdefghijklmnopqrstuvwxyz0123456789_-.") &&
         !HasOnly(part.substr(0, 1), "-.") && !HasOnly(part.substr(part.size() - 1), "-.") &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

bool IsPathPart(std::string_view part) {
  constexpr size_t kLongest = 255;
  return !part.empty() && part.size() <= kLongest && part != "." && part != ".." &&
         std::ranges::none_of(part, [](unsigned char c) { return c < ' ' || c == '\\'; });
}

}  // namespace

bool IsHubName(std::string_view model) { return model.starts_with(kHubPrefix); }

HubName ParseHubName(std::string_view model) {
  Require(IsHubName(model), "\"{}\" is no name on the hub; write hf:OWNER/NAME", model);
  model.remove_prefix(kHubPrefix.size());
  const size_t at = model.find('@');
  HubName name{.repository = std::string(model.substr(0, at))};
  if (at != std::string_view::npos) name.revision = model.substr(at + 1);
  if (IsSha1(Lowered(name.revision))) name.revision = Lowered(name.revision);
  CheckHubName(name);
  return name;
}

void CheckHubName(const HubName& name) {
  const std::string_view repository = name.repository;
  const size_t slash = repository.find('/');
  Require(slash != std::string_view::npos && IsOwnerOrName(repository.substr(0, slash)) &&
              IsOwnerOrName(repository.substr(slash + 1)),
          "\"hf:{}\" names no repository; write hf:OWNER/NAME or hf:OWNER/NAME@REVISION, as in "
          "hf:openai-community/gpt2",
          repository);
  Require(IsInnerPath(name.revision),
          "hf:{}: \"{}\" is no revision; after the @, write a branch, a tag or a commit",
          repository, name.revision);
}

bool IsSha1(std::string_view text) { return text.size() == 40 && IsHex(text); }

bool IsSha256(std::string_view text) { return text.size() == 64 && IsHex(text); }

bool IsInnerPath(std::string_view path) {
  for (size_t slash = 0; (slash = path.find('/')) != std::string_view::npos;) {
    if (!IsPathPart(path.substr(0, slash))) return false;
    path.remove_prefix(slash + 1);
  }
  return IsPathPart(path);
}

}  // namespace singa::io
