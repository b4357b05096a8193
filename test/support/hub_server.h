#pragma once

// A model hub on loopback. To give a program a folder as hf:owner/tiny:
//
//   HubServer hub;
//   hub.Publish("owner/tiny", "some/folder");
//   // Run it with HF_ENDPOINT set to hub.url(), and HF_HOME to a scratch folder.

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/files.h"

namespace singa::test {

/// Answers as the hub does. A .safetensors file is in Git LFS, and is reached by a redirect to
/// another port, which stands for the hub's storage. Any other is reached by a relative redirect.
/// It also serves as an HTTP proxy for itself.
class HubServer {
 public:
  struct Request {
    std::string method;
    std::string path;  ///< As it was sent.
    /// By their names in small letters.
    std::map<std::string, std::string> headers;
    bool to_storage = false;
  };

  struct Reply {
    int status = 200;
    std::map<std::string, std::string> headers;
    std::string body;
    /// The connection is closed after so many bytes of the body.
    size_t cut_at = std::string::npos;
    /// The connection is closed without any answer.
    bool dropped = false;
  };

  enum class Access : uint8_t { kPublic, kGated, kPrivate };
  /// What opens the repositories that are not public.
  static constexpr const char* kToken = "hf_OnlyForTests";

  HubServer();
  HubServer(const HubServer&) = delete;
  HubServer& operator=(const HubServer&) = delete;
  ~HubServer();

  std::string url() const { return hub_.url; }

  /// Commits the files that are now below a folder to a branch. Returns the commit.
  std::string Publish(const std::string& repository, const fs::path& folder,
                      const std::string& branch = "main", Access access = Access::kPublic);
  /// From now on, `change` may alter each reply before it is sent. It runs on the server's thread.
  void Intercept(std::function<void(const Request&, Reply&)> change);
  /// The requests since the last call.
  std::vector<Request> TakeRequests();

 private:
  /// The digests of files, by their names.
  using Files = std::map<std::string, std::string>;
  struct Repository {
    Access access = Access::kPublic;
    std::map<std::string, std::string> revisions;
    std::map<std::string, Files> commits;
  };
  struct Listener {
    Listener();
    int socket;
    std::string url;
  };

  void Serve(const Listener& listener);
  Reply Answer(const Request& request) const;
  Reply AnswerFor(const Request& request, const std::string& repository,
                  const std::string& revision, const std::string& file) const;

  Listener hub_, storage_;
  std::mutex mutex_;  // Guards the next four.
  std::map<std::string, Repository> repositories_;
  std::map<std::string, std::string> blobs_;
  std::function<void(const Request&, Reply&)> change_;
  std::vector<Request> requests_;
  std::vector<std::thread> threads_;
};

}  // namespace singa::test
