#pragma once

// All that libsinga knows of libsinga_curl.so, which is opened only to reach the hub.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/export.h"

namespace singa {

struct HttpResponse {
  enum class Failure : uint8_t { kNone, kConnection, kCertificate };

  /// 0 if the server has not answered.
  int status = 0;
  /// By their names in small letters.
  std::map<std::string, std::string> headers;
  /// The whole URL that a redirect leads to.
  std::string redirect;
  /// From Retry-After, whether that is a number or a date.
  std::chrono::seconds retry_after{0};
  /// Why there was no answer, or only a part of one.
  Failure failure = Failure::kNone;
  std::string reason;

  /// "" if there is none.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }
};

/// Takes the next piece of a body. Returning false ends the transfer, which is no failure.
using HttpBodySink = std::function<bool(const HttpResponse& response, std::string_view piece)>;

struct HttpRequest {
  std::string url;
  /// Each as "Name: value".
  std::vector<std::string> headers;
  /// Gets the body of a 2xx answer to a GET. Without it, the request is a HEAD.
  HttpBodySink on_body;
};

struct HttpOptions {
  /// Where trusted certificates are. Empty for the system's.
  std::string certificate_file;
  std::string certificate_folder;
  /// How long a server may be silent.
  std::chrono::seconds timeout{30};
};

/// Keeps connections open between requests, and heeds the proxy variables. For one thread.
class HttpSession {
 public:
  virtual ~HttpSession() = default;

  /// Follows no redirect. What `on_body` throws passes through.
  virtual HttpResponse Send(const HttpRequest& request) = 0;
};

class Hasher {
 public:
  virtual ~Hasher() = default;

  virtual void Add(std::string_view bytes) = 0;
  /// In small hexadecimal digits.
  virtual std::string Finish() = 0;
};

/// Any call throws Error if libcurl or libcrypto cannot work at all.
struct CurlModule {
  /// A digest of this header. It is all that may be read of a foreign module.
  const char* interface;
  std::unique_ptr<HttpSession> (*open_session)(const HttpOptions& options);
  /// "scheme://host", with ":port" unless that is the default. "" for what is no HTTP or HTTPS URL.
  std::string (*origin_of)(const std::string& url);
  /// `algorithm` is "SHA1" or "SHA256".
  std::unique_ptr<Hasher> (*make_hasher)(const char* algorithm);
};

/// The module's one entry point.
extern "C" SINGA_API const CurlModule* SingaCurlModule();

}  // namespace singa
