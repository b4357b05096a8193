#include "support/hub_server.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <span>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace singa::test {
namespace {

std::string HexDigest(const EVP_MD* algorithm, const std::string& bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, algorithm, nullptr);
  std::string text;
  for (const unsigned char byte : std::span(digest).first(size))
    text += fmt::format("{:02x}", byte);
  return text;
}

bool IsInLfs(const std::string& file) { return file.ends_with(".safetensors"); }

std::string EtagOf(const std::string& file, const std::string& bytes) {
  return IsInLfs(file) ? HexDigest(EVP_sha256(), bytes)
                       : HexDigest(EVP_sha1(), fmt::format("blob {}", bytes.size()) + '\0' + bytes);
}

std::string UrlDecoded(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos; ++at)
    text.replace(at, 3, 1, static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)));
  return text;
}

HubServer::Request ReadHttpRequest(int connection) {
  std::string text;
  for (char next = 0; !text.ends_with("\r\n\r\n") && read(connection, &next, 1) == 1;) text += next;
  std::erase(text, '\r');
  HubServer::Request request;
  std::istringstream(text) >> request.method >> request.path;
  for (const std::string& line : Split(text)) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    std::string name = line.substr(0, colon);
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    request.headers[name] = line.substr(colon + 2);
  }
  return request;
}

void SendHttpReply(int connection, HubServer::Reply reply, bool with_body) {
  reply.headers.try_emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Reply\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n" + reply.body.substr(0, with_body ? reply.cut_at : 0);
  for (std::string_view left = text; !left.empty();) {
    const ssize_t sent = send(connection, left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    left.remove_prefix(sent);
  }
}

HubServer::Reply HubRefusal(int status, const std::string& code) {
  return {.status = status, .headers = {{"X-Error-Code", code}}, .body = code};
}

HubServer::Reply RangeOf(const HubServer::Request& request, const std::string& bytes) {
  if (!request.headers.contains("range")) return {.body = bytes};
  const size_t from = std::stoull(request.headers.at("range").substr(sizeof("bytes=") - 1));
  if (from >= bytes.size()) return {.status = 416};
  const std::string range = fmt::format("bytes {}-{}/{}", from, bytes.size() - 1, bytes.size());
  return {.status = 206, .headers = {{"Content-Range", range}}, .body = bytes.substr(from)};
}

}  // namespace

HubServer::Listener::Listener() : socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const general = reinterpret_cast<sockaddr*>(&address);
  if (bind(socket, general, size) != 0 || listen(socket, SOMAXCONN) != 0 ||
      getsockname(socket, general, &size) != 0)
    throw std::runtime_error("cannot listen on loopback");
  url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
}

HubServer::HubServer() {
  for (const Listener* listener : {&hub_, &storage_})
    threads_.emplace_back([this, listener] { Serve(*listener); });
}

HubServer::~HubServer() {
  for (const Listener* listener : {&hub_, &storage_}) shutdown(listener->socket, SHUT_RDWR);
  for (std::thread& thread : threads_) thread.join();
  for (const Listener* listener : {&hub_, &storage_}) close(listener->socket);
}

std::string HubServer::Publish(const std::string& repository, const fs::path& folder,
                               const std::string& branch, Access access) {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = ReadFile(entry);
  }
  const std::scoped_lock lock(mutex_);
  std::string listing;
  for (auto& [name, content] : files) {
    const std::string etag = EtagOf(name, content);
    blobs_[etag] = std::exchange(content, etag);
    listing += name + etag;
  }
  const std::string commit = HexDigest(EVP_sha1(), listing);
  Repository& published = repositories_[repository];
  published.access = access;
  published.revisions[branch] = published.revisions[commit] = commit;
  published.commits[commit] = std::move(files);
  return commit;
}

void HubServer::Intercept(std::function<void(const Request&, Reply&)> change) {
  const std::scoped_lock lock(mutex_);
  change_ = std::move(change);
}

std::vector<HubServer::Request> HubServer::TakeRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void HubServer::Serve(const Listener& listener) {
  while (true) {
    const int connection = accept4(listener.socket, nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (connection < 0) return;
    Request request = ReadHttpRequest(connection);
    request.to_storage = &listener == &storage_;
    std::unique_lock lock(mutex_);
    requests_.push_back(request);
    Reply reply = Answer(request);
    if (change_) change_(request, reply);
    lock.unlock();
    if (!reply.dropped) SendHttpReply(connection, std::move(reply), request.method != "HEAD");
    close(connection);
  }
}

HubServer::Reply HubServer::Answer(const Request& request) const {
  std::string path = request.path.substr(0, request.path.find('?'));
  if (path.starts_with("http://")) path.erase(0, path.find('/', sizeof("http://")));
  const Strings parts = Split(path, '/');
  if (parts.size() == 3 && parts[1] == "blobs" && blobs_.contains(parts[2])) {
    Reply reply = RangeOf(request, blobs_.at(parts[2]));
    // Only the hub's own ETag is a digest.
    reply.headers["ETag"] = fmt::format("\"{}\"", request.to_storage ? "stored" : parts[2]);
    return reply;
  }
  if (parts.size() == 7 && parts[1] == "api" && parts[5] == "revision")
    return AnswerFor(request, parts[3] + "/" + parts[4], UrlDecoded(parts[6]), "");
  if (parts.size() < 6 || parts[3] != "resolve") return {.status = 404};
  std::string file = parts[5];
  for (const std::string& part : std::span(parts).subspan(6)) file += "/" + part;
  return AnswerFor(request, parts[1] + "/" + parts[2], UrlDecoded(parts[4]), UrlDecoded(file));
}

HubServer::Reply HubServer::AnswerFor(const Request& request, const std::string& repository,
                                      const std::string& revision, const std::string& file) const {
  const auto sent = request.headers.find("authorization");
  const bool known =
      sent != request.headers.end() && sent->second == std::string("Bearer ") + kToken;
  if (!repositories_.contains(repository))
    return known ? HubRefusal(404, "RepoNotFound") : Reply{.status = 401};
  const Repository& found = repositories_.at(repository);
  if (!known && found.access == Access::kPrivate) return {.status = 401};
  if (!known && found.access == Access::kGated) return HubRefusal(401, "GatedRepo");
  if (!found.revisions.contains(revision)) return HubRefusal(404, "RevisionNotFound");
  const std::string& commit = found.revisions.at(revision);
  if (file.empty()) return {.body = fmt::format(R"({{"sha": "{}"}})", commit)};

  Reply reply = HubRefusal(404, "EntryNotFound");
  if (const Files& files = found.commits.at(commit); files.contains(file)) {
    const std::string& etag = files.at(file);
    reply = {.status = 307,
             .headers = {{"Location", (IsInLfs(file) ? storage_.url : "") + "/blobs/" + etag},
                         {"X-Linked-ETag", '"' + etag + '"'}},
             .body = "Redirecting"};
    if (IsInLfs(file)) reply.headers["X-Linked-Size"] = std::to_string(blobs_.at(etag).size());
  }
  reply.headers["X-Repo-Commit"] = commit;
  return reply;
}

}  // namespace singa::test
