#pragma once

// The hub's protocol: its URLs, headers, redirects and errors.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "io/hub/curl_module.h"
#include "io/hub/name.h"
#include "io/hub/settings.h"
#include "singa/core/error.h"

namespace singa::io {

/// A request has failed in a way that may pass.
class HubUnavailable : public Error {
 public:
  explicit HubUnavailable(const std::string& message, std::chrono::seconds retry_after = {})
      : Error(message), retry_after_(retry_after) {}

  /// How long the server has asked to be left alone.
  std::chrono::seconds retry_after() const { return retry_after_; }

 private:
  std::chrono::seconds retry_after_;
};

/// What the hub says of a file.
struct RemoteFile {
  enum class State : uint8_t { kFound, kAbsent, kUnexplained404 };

  State state = State::kFound;
  /// The SHA-256 of a file in Git LFS, and git's SHA-1 of any other. It has been checked to be one.
  std::string digest;
  uint64_t size = 0;
};

/// Asks about one repository, once for each call. A failure is an InputError if trying again
/// cannot help, and otherwise HubUnavailable. No message holds the token. For one thread.
class HubClient {
 public:
  /// The settings must outlive it.
  HubClient(const HubSettings& settings, std::string repository);

  /// The commit that a revision stands for, which has been checked to be one.
  std::string Resolve(const std::string& revision);
  RemoteFile Describe(const std::string& commit, const std::string& file);
  /// Gives `write` the pieces of a file with their offsets, until it returns false. They start at
  /// `from`, or at 0 if the server cannot resume.
  void Read(const std::string& commit, const std::string& file, uint64_t from,
            const std::function<bool(uint64_t offset, std::string_view piece)>& write);

 private:
  struct Answer : HttpResponse {
    std::string origin;
    /// Whether the redirects have stayed with the endpoint, which alone gets the token.
    bool from_hub = true;
  };

  std::string FileUrl(const std::string& revision, const std::string& file) const;
  /// Follows redirects. The X-Repo-Commit and X-Linked headers of one pass on to the last answer.
  Answer Send(HttpRequest request);
  std::string CommitByApi(const std::string& revision);
  [[noreturn]] void Throw(const Answer& answer, const std::string& revision) const;
  std::string TokenAdvice() const;
  /// A server's text, shortened and without the token.
  std::string Quotable(std::string text) const;

  const HubSettings& settings_;
  const std::string repository_;
  const CurlModule& curl_;
  const std::string origin_;
  const std::string token_;
  std::unique_ptr<HttpSession> session_;
};

}  // namespace singa::io
