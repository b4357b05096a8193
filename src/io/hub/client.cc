#include "io/hub/client.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "io/hub/curl_loader.h"

namespace singa::io {
namespace {

/// Percent-encodes all but letters, digits and the characters in `kept`.
std::string UrlEncoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       kept.find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

/// The number that follows the first `label`.
std::optional<uint64_t> NumberAfter(std::string_view label, std::string_view text) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

/// The hub's own header, or else the standard one.
std::string LinkedHeader(const HttpResponse& response, const char* linked, const char* standard) {
  return response.Header(response.headers.contains(linked) ? linked : standard);
}

std::string WithoutEtagMarks(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return Lowered(etag);
}

bool Succeeded(const HttpResponse& response) {
  return response.failure == HttpResponse::Failure::kNone && response.status / 100 == 2;
}

/// A file in Git LFS is described by the redirect to its storage.
bool DescribesFile(const HttpResponse& response) {
  return Succeeded(response) ||
         (response.status / 100 == 3 && response.headers.contains("x-linked-etag") &&
          response.headers.contains("x-linked-size"));
}

bool LacksFile(const HttpResponse& response) {
  return response.status == 404 && response.Header("x-error-code") == "EntryNotFound";
}

bool IsUnexplained404(const HttpResponse& response) {
  return response.status == 404 && response.Header("x-error-code").empty();
}

std::chrono::seconds RequestedWait(const HttpResponse& response) {
  if (response.retry_after.count() > 0 || response.status != 429) return response.retry_after;
  // As in `RateLimit: "resolvers";r=0;t=55`, where t is the time until the quota is renewed.
  const uint64_t seconds = NumberAfter(";t=", response.Header("ratelimit")).value_or(0);
  return std::chrono::seconds(std::min<uint64_t>(seconds, INT32_MAX));
}

}  // namespace

HubClient::HubClient(const HubSettings& settings, std::string repository)
    : settings_(settings),
      repository_(std::move(repository)),
      curl_(LoadCurlModule()),
      origin_(curl_.origin_of(settings.endpoint)),
      token_(HubToken()) {
  // It is not quoted, as it may hold a password.
  Require(!origin_.empty(), "HF_ENDPOINT is no URL that starts with https:// or http://");
  session_ = curl_.open_session(settings.http);
}

std::string HubClient::FileUrl(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_,
                     UrlEncoded(revision, "-._~"), UrlEncoded(file, "-._~/"));
}

HubClient::Answer HubClient::Send(HttpRequest request) {
  constexpr int kMostRedirects = 10;
  // Sizes and ranges are those of the file itself.
  request.headers.emplace_back("Accept-Encoding: identity");
  if (!token_.empty()) request.headers.push_back("Authorization: Bearer " + token_);
  Answer answer;
  answer.origin = origin_;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpResponse response = session_->Send(request);
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (answer.headers.contains(name)) response.headers[name] = answer.headers[name];
    }
    static_cast<HttpResponse&>(answer) = std::move(response);
    if (answer.redirect.empty() || (!request.on_body && DescribesFile(answer))) return answer;

    const std::string next = curl_.origin_of(answer.redirect);
    Require(next.starts_with("https:") || (!next.empty() && answer.origin.starts_with("http:")),
            "hf:{}: {} redirects to an address that is not HTTPS", repository_, answer.origin);
    if (answer.from_hub && next != origin_) {
      answer.from_hub = false;
      if (!token_.empty()) request.headers.pop_back();
    }
    answer.origin = Quotable(next);
    request.url = answer.redirect;
  }
  Fail("hf:{}: {} redirects more than {} times", repository_, origin_, kMostRedirects);
}

std::string HubClient::Resolve(const std::string& revision) {
  // The hub names the commit even if it has no such file. Mirrors serve this more often than /api.
  const Answer answer = Send({.url = FileUrl(revision, "config.json")});
  if (!DescribesFile(answer) && !LacksFile(answer) && !IsUnexplained404(answer))
    Throw(answer, revision);
  std::string commit = answer.Header("x-repo-commit");
  if (commit.empty() && answer.status == 404) commit = CommitByApi(revision);
  Require(IsSha1(commit),
          "hf:{}: {} names no commit for \"{}\", so it is not a model hub; check HF_ENDPOINT and "
          "any proxy",
          repository_, origin_, revision);
  Require(!IsSha1(revision) || commit == revision, "hf:{}: {} offers commit {} in place of {}",
          repository_, origin_, commit, revision);
  return commit;
}

std::string HubClient::CommitByApi(const std::string& revision) {
  constexpr size_t kLongestBody = size_t{16} << 20;
  std::string body;
  const Answer answer = Send({.url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint,
                                                 repository_, UrlEncoded(revision, "-._~")),
                              .on_body = [&](const HttpResponse&, std::string_view piece) {
                                return body.append(piece).size() <= kLongestBody;
                              }});
  if (!Succeeded(answer)) Throw(answer, revision);
  const auto model = nlohmann::json::parse(body, nullptr, false);
  return model.contains("sha") && model["sha"].is_string() ? model["sha"].get<std::string>() : "";
}

RemoteFile HubClient::Describe(const std::string& commit, const std::string& file) {
  const Answer answer = Send({.url = FileUrl(commit, file)});
  if (LacksFile(answer)) return {.state = RemoteFile::State::kAbsent};
  // After a redirect that describes the file, a 404 means that its storage has failed.
  if (IsUnexplained404(answer) && !answer.headers.contains("x-linked-etag"))
    return {.state = RemoteFile::State::kUnexplained404};
  if (!DescribesFile(answer)) Throw(answer, commit);
  const std::string served = answer.Header("x-repo-commit");
  Require(served.empty() || served == commit, "hf:{}: {} offers {} of another commit than {}",
          repository_, origin_, file, commit);
  const std::string digest = WithoutEtagMarks(LinkedHeader(answer, "x-linked-etag", "etag"));
  const auto size = NumberAfter("", LinkedHeader(answer, "x-linked-size", "content-length"));
  if (!size || (!IsSha1(digest) && !IsSha256(digest))) {
    Fail("hf:{}: {} gives no {} for {}, so it cannot be checked; check HF_ENDPOINT and any proxy",
         repository_, origin_, size ? "digest" : "size", file);
  }
  return {.digest = digest, .size = *size};
}

void HubClient::Read(const std::string& commit, const std::string& file, uint64_t from,
                     const std::function<bool(uint64_t, std::string_view)>& write) {
  std::optional<uint64_t> offset;
  HttpRequest request{.url = FileUrl(commit, file)};
  if (from > 0) request.headers.push_back(fmt::format("Range: bytes={}-", from));
  request.on_body = [&](const HttpResponse& response, std::string_view piece) {
    if (!offset) {
      offset = response.status == 206 ? NumberAfter("bytes ", response.Header("content-range")) : 0;
      if (!offset || *offset > from) {
        Fail<HubUnavailable>("hf:{}: the server sends another part of {} than was asked for",
                             repository_, file);
      }
    }
    return write(std::exchange(*offset, *offset + piece.size()), piece);
  };
  const Answer answer = Send(std::move(request));
  if (answer.status == 416 && from > 0) {
    Read(commit, file, 0, write);
  } else if (answer.status == 404) {
    Fail<HubUnavailable>("hf:{}: {} does not find the bytes of {}", repository_, answer.origin,
                         file);
  } else if (!Succeeded(answer)) {
    Throw(answer, commit);
  }
}

std::string HubClient::TokenAdvice() const {
  return token_.empty() ? "set HF_TOKEN to an access token of an account that may read it"
                        : "check that your access token is valid, and may read it";
}

std::string HubClient::Quotable(std::string text) const {
  constexpr size_t kLongest = 300;
  if (!token_.empty() && Lowered(text).find(Lowered(token_)) != std::string::npos)
    return "[text that holds the token]";
  text.resize(std::min(text.size(), kLongest));
  return text;
}

void HubClient::Throw(const Answer& answer, const std::string& revision) const {
  const std::string where = fmt::format("hf:{}: {}", repository_, answer.origin);
  if (answer.failure == HttpResponse::Failure::kCertificate) {
    Fail(
        "{} is not trusted ({}); if your network has its own certificate authority, name its "
        "file in SSL_CERT_FILE",
        where, Quotable(answer.reason));
  }
  if (answer.failure == HttpResponse::Failure::kConnection) {
    Fail<HubUnavailable>("{} {} ({})", where,
                         answer.status == 0 ? "cannot be reached" : "has broken off",
                         Quotable(answer.reason));
  }
  const std::string code = answer.Header("x-error-code");
  const std::string message = Quotable(answer.Header("x-error-message"));
  const std::string status =
      fmt::format("HTTP {}{}{}", answer.status, message.empty() ? "" : ": ", message);
  Require(code != "GatedRepo",
          "hf:{0} is gated; accept its terms or ask for access at {1}/{0}, and {2}", repository_,
          answer.origin, TokenAdvice());
  Require(code != "RevisionNotFound",
          "hf:{} has no revision \"{}\"; after the @, write one of its branches, tags or commits",
          repository_, revision);
  // The hub answers alike for a missing repository and a private one.
  Require(code != "RepoNotFound" && (!answer.from_hub || answer.status != 401),
          "{} has no such repository, or it is private ({}); check the name, and if it is "
          "private, {}",
          where, status, TokenAdvice());
  Require(answer.status != 404,
          "{} has no such repository, or it has no revision \"{}\" ({}); check both, and if it is "
          "private, {}",
          where, revision, status, TokenAdvice());
  Require(!answer.from_hub || answer.status != 403,
          "{} refuses access ({}); check the name, and if it is gated or private, {}", where,
          status, TokenAdvice());
  // A link to the hub's storage expires, and the next try gets a new one.
  const bool passing = answer.status == 403 || answer.status == 408 || answer.status == 429 ||
                       answer.status / 100 == 5;
  Require(passing, "{} answers {}", where, status);
  throw HubUnavailable(fmt::format("{} answers {}", where, status), RequestedWait(answer));
}

}  // namespace singa::io
