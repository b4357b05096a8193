// libsinga_curl.so: single HTTP requests by libcurl, and digests by libcrypto.

#include <curl/curl.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <span>
#include <utility>

#include "io/hub/curl_module.h"
#include "singa/core/error.h"
#include "singa/core/version.h"

namespace singa {
namespace {

template <auto kFree>
struct Deleter {
  void operator()(auto* pointer) const { kFree(pointer); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Deleter<kFree>>;

void Check(bool succeeded, const char* failure) {
  if (!succeeded) throw Error(failure);
}

std::string InSmallLetters(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

/// Keeps a write to a closed connection from killing the host, whose handlers are not ours to set.
class BlockedSigpipe {
 public:
  BlockedSigpipe() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  BlockedSigpipe(const BlockedSigpipe&) = delete;
  BlockedSigpipe& operator=(const BlockedSigpipe&) = delete;
  ~BlockedSigpipe() {
    if (sigismember(&before_, SIGPIPE) == 1) return;
    const timespec no_wait{};
    sigtimedwait(&sigpipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_UNBLOCK, &sigpipe_, nullptr);
  }

 private:
  sigset_t sigpipe_{};
  sigset_t before_{};
};

/// One request, as libcurl's callbacks see it.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse response = {};
  size_t body_bytes = 0;
  bool stopped = false;
  std::exception_ptr thrown = nullptr;

  bool TakeHeader(std::string_view line) {
    if (line.starts_with("HTTP/")) {  // A 1xx answer may have come first.
      long status = 0;
      curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
      response = {.status = static_cast<int>(status)};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string_view value = line.substr(colon + 1);
      value.remove_prefix(std::min(value.find_first_not_of(" \t"), value.size()));
      response.headers[InSmallLetters(line.substr(0, colon))] =
          value.substr(0, value.find_last_not_of(" \t\r\n") + 1);
    }
    return true;
  }

  bool TakeBody(std::string_view piece) {
    constexpr size_t kLongestIgnoredBody = size_t{1} << 20;
    body_bytes += piece.size();
    stopped = response.status / 100 == 2 ? !request.on_body(response, piece)
                                         : body_bytes > kLongestIgnoredBody;
    return !stopped;
  }
};

/// No exception may pass through libcurl.
template <bool (Transfer::*kTake)(std::string_view)>
size_t Callback(char* bytes, size_t /*one*/, size_t count, void* context) noexcept {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    return (transfer.*kTake)({bytes, count}) ? count : 0;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

class CurlSession final : public HttpSession {
 public:
  explicit CurlSession(const HttpOptions& options) {
    constexpr long kConnectSeconds = 15;
    constexpr long kBufferBytes = 512L << 10;
    // It is never undone, as the host may use libcurl too.
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started == CURLE_OK) handle_.reset(curl_easy_init());
    Check(handle_ != nullptr, "libcurl does not start");
    const std::string agent =
        "singa/" + std::to_string(SINGA_VERSION_MAJOR) + "." + std::to_string(SINGA_VERSION_MINOR);
    const long timeout = options.timeout.count();
    Set(CURLOPT_USERAGENT, agent.c_str());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    Set(CURLOPT_BUFFERSIZE, kBufferBytes);
    Set(CURLOPT_CONNECTTIMEOUT, std::min(timeout, kConnectSeconds));
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, timeout);
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_HEADERFUNCTION, &Callback<&Transfer::TakeHeader>);
    Set(CURLOPT_WRITEFUNCTION, &Callback<&Transfer::TakeBody>);
    if (!options.certificate_file.empty()) Set(CURLOPT_CAINFO, options.certificate_file.c_str());
    if (!options.certificate_folder.empty())
      Set(CURLOPT_CAPATH, options.certificate_folder.c_str());
  }
  CurlSession(const CurlSession&) = delete;
  CurlSession& operator=(const CurlSession&) = delete;
  ~CurlSession() override {
    const BlockedSigpipe blocked;
    handle_.reset();
  }

  HttpResponse Send(const HttpRequest& request) override {
    Owned<curl_slist, curl_slist_free_all> headers;
    for (const std::string& header : request.headers) {
      curl_slist* const list = curl_slist_append(headers.get(), header.c_str());
      Check(list != nullptr, "libcurl is out of memory");
      if (!headers) headers.reset(list);
    }
    Transfer transfer{handle_.get(), request};
    Set(CURLOPT_URL, request.url.c_str());
    Set(request.on_body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    Set(CURLOPT_HTTPHEADER, headers.get());
    Set(CURLOPT_HEADERDATA, &transfer);
    Set(CURLOPT_WRITEDATA, &transfer);
    error_[0] = '\0';
    const BlockedSigpipe blocked;
    const CURLcode code = curl_easy_perform(handle_.get());
    if (transfer.thrown) std::rethrow_exception(transfer.thrown);

    HttpResponse response = std::move(transfer.response);
    const char* redirect = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) response.redirect = redirect;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &retry_after);
    response.retry_after = std::chrono::seconds(retry_after);
    if (code != CURLE_OK && !transfer.stopped) Explain(code, response);
    return response;
  }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(handle_.get(), option, value);
    Check(code == CURLE_OK, curl_easy_strerror(code));
  }

  void Explain(CURLcode code, HttpResponse& response) const {
    const bool untrusted =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    response.failure =
        untrusted ? HttpResponse::Failure::kCertificate : HttpResponse::Failure::kConnection;
    // The details may quote a proxy's URL, with its password.
    const std::string_view details = error_.data();
    const bool quotable = !details.empty() && details.find('@') == std::string_view::npos;
    response.reason = quotable ? details : curl_easy_strerror(code);
  }

  std::array<char, CURL_ERROR_SIZE> error_{};
  Owned<CURL, curl_easy_cleanup> handle_;
};

std::string OriginOf(const std::string& url) {
  const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
  if (!parsed || curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const Owned<char, curl_free> owned(text);
    return InSmallLetters(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = part(CURLUPART_PORT);
  return scheme + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":") + port;
}

class EvpHasher final : public Hasher {
 public:
  explicit EvpHasher(const char* algorithm) : context_(EVP_MD_CTX_new()) {
    Check(context_ && EVP_DigestInit(context_.get(), EVP_get_digestbyname(algorithm)) == 1,
          kFailure);
  }

  void Add(std::string_view bytes) override {
    Check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, kFailure);
  }

  std::string Finish() override {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    Check(EVP_DigestFinal(context_.get(), digest.data(), &size) == 1, kFailure);
    std::string text;
    for (const unsigned char byte : std::span(digest).first(size))
      text += {kDigits[byte / 16], kDigits[byte % 16]};
    return text;
  }

 private:
  static constexpr const char* kFailure = "libcrypto cannot compute a digest";

  Owned<EVP_MD_CTX, EVP_MD_CTX_free> context_;
};

std::unique_ptr<HttpSession> OpenSession(const HttpOptions& options) {
  return std::make_unique<CurlSession>(options);
}

std::unique_ptr<Hasher> MakeHasher(const char* algorithm) {
  return std::make_unique<EvpHasher>(algorithm);
}

}  // namespace

const CurlModule* SingaCurlModule() {
  static constexpr CurlModule kModule{SINGA_CURL_INTERFACE, OpenSession, OriginOf, MakeHasher};
  return &kModule;
}

}  // namespace singa
