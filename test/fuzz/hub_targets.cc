// The names of the hub's models, and the answers of a hub on loopback.

#include <array>
#include <cstdlib>

#include "fuzz/parts.h"
#include "io/hub/cache.h"
#include "io/hub/client.h"
#include "support/hub_server.h"

namespace singa::test {
namespace {

Strings HubNameSeeds() {
  return {"hf:owner/name", "hf:a_1/B.2-c@refs/pr/1", "hf:a/b@" + std::string(40, 'A')};
}

void ParseNameOnHub(const std::string& text) {
  const io::HubName name = io::ParseHubName(text);
  const io::HubName again = io::ParseHubName("hf:" + name.repository + "@" + name.revision);
  Expect(again.repository == name.repository && again.revision == name.revision,
         "a name is read as singa writes it");
  const fs::path path = io::HubCache("/cache", name.repository).Snapshot(name.revision);
  Expect(path == path.lexically_normal() && path.native().starts_with("/cache/models--"),
         "a name stays within the cache");
}

/// There is no Location among them, so that no request leaves the server.
constexpr std::array kHubHeaders = {"X-Repo-Commit", "ETag",         "X-Linked-ETag",
                                    "X-Linked-Size", "X-Error-Code", "X-Error-Message",
                                    "RateLimit",     "Retry-After",  "Content-Range"};

Strings HubAnswerSeeds() {
  const std::string commit(40, 'a');
  return {"200\f200\f" + commit + "\fW/\"" + commit + "\"\f\f\f\f\f\f\f\fbody",
          "302\f206\f" + commit + "\f\f\"" + std::string(64, 'b') +
              "\"\f5\f\fwait\fr=0;t=5\f1\fbytes 1-4/5\fbody",
          "404\f200\f\f\f\f\f\f\f\f\f\f{\"sha\": \"" + commit + "\"}"};
}

/// The input is the statuses of HEAD and GET, the values of kHubHeaders, and a body.
void ParseHubAnswer(const std::string& input) {
  static HubServer hub;
  hub.TakeRequests();
  hub.Intercept([parts = PartsOf(input, 3 + kHubHeaders.size())](const HubServer::Request& request,
                                                                 HubServer::Reply& reply) {
    const std::string& status = parts[request.method == "HEAD" ? 0 : 1];
    reply = {.status = static_cast<int>(std::strtol(status.substr(0, 3).c_str(), nullptr, 10)),
             .body = parts.back()};
    for (size_t i = 0; i < kHubHeaders.size(); ++i) {
      const std::string value = parts[2 + i].substr(0, parts[2 + i].find_first_of("\r\n"));
      if (!value.empty()) reply.headers[kHubHeaders[i]] = value;
    }
  });
  io::HubSettings settings = io::HubSettings::FromEnvironment();
  settings.endpoint = hub.url();
  io::HubClient client(settings, "owner/name");
  try {
    const std::string commit = client.Resolve("main");
    Expect(io::IsSha1(commit), "a commit is fit to be a folder's name");
    const io::RemoteFile file = client.Describe(commit, "file");
    if (file.state != io::RemoteFile::State::kFound) return;
    Expect(io::IsSha1(file.digest) || io::IsSha256(file.digest),
           "a digest is fit to be a file's name");
    uint64_t end = 1;
    client.Read(commit, "file", end, [&](uint64_t offset, std::string_view piece) {
      Expect(offset <= end, "a download leaves no gap");
      end = offset + piece.size();
      return true;
    });
  } catch (const io::HubUnavailable& failure) {
    throw InputError(failure.what());
  }
}

}  // namespace

std::vector<FuzzTarget> HubTargets() {
  return {{"hub_name", HubNameSeeds, ParseNameOnHub},
          {"hub_answer", HubAnswerSeeds, ParseHubAnswer}};
}

}  // namespace singa::test
