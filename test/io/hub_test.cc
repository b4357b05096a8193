#include "singa/io/hub.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <list>

#include "io/hub/repository.h"
#include "support/assertions.h"
#include "support/gpus.h"
#include "support/hub_server.h"

namespace singa::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(HubName, HasARepositoryAndARevision) {
  EXPECT_TRUE(io::IsHubName("hf:a/b"));
  EXPECT_FALSE(io::IsHubName("./hf:a/b"));
  EXPECT_EQ(io::ParseHubName("hf:Qwen/Qwen2.5-0.5B_x").repository, "Qwen/Qwen2.5-0.5B_x");
  EXPECT_EQ(io::ParseHubName("hf:a/b").revision, "main");
  EXPECT_EQ(io::ParseHubName("hf:a/b@refs/pr/3").revision, "refs/pr/3");
  EXPECT_EQ(io::ParseHubName("hf:a/b@" + std::string(40, 'A')).revision, std::string(40, 'a'));
}

TEST(HubName, CannotLeaveTheCache) {
  for (const char* name : {"hf:", "hf:gpt2", "hf://a/b", "hf:a/b/c", "hf:a/", "hf:../b", "hf:a/..",
                           "hf:a--b/c", "hf:a-/b", "hf:a/b c", "hf:a/b?c", "a/b"})
    EXPECT_TRUE(Refuses([&] { io::ParseHubName(name); }, {"hf:OWNER/NAME"})) << name;
  for (const char* name : {"hf:a/b@", "hf:a/b@..", "hf:a/b@/x", "hf:a/b@x/../../y", "hf:a/b@x\n"})
    EXPECT_TRUE(Refuses([&] { io::ParseHubName(name); }, {"is no revision"})) << name;
  EXPECT_TRUE(Refuses([] { io::HubRepository({"a/b", "../x"}); }, {"is no revision"}));
}

class Hub : public testing::Test {
 protected:
  using Request = HubServer::Request;
  using Reply = HubServer::Reply;
  using Stage = DownloadProgress::Stage;

  static constexpr const char* kWeights = "model.safetensors";
  static constexpr size_t kWeightBytes = 1'000'000;
  /// FIPS 180's digest of a million "a", and git's of "hello\n".
  static constexpr const char* kWeightsDigest =
      "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
  static constexpr const char* kConfigDigest = "ce013625030ba8dba906f756967f9e9ca394464a";

  Hub() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN",
                             "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT",
                             "http_proxy", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"})
      Set(name, nullptr);
    Set("HF_HOME", "home");
    Set("HF_ENDPOINT", (server_.url() + "/").c_str());
    for (int i = 0; varied_.size() < kWeightBytes; ++i) varied_ += std::to_string(i);
    varied_.resize(kWeightBytes);
    WriteFile("source/config.json", "hello\n");
    WriteFile("source/model.safetensors", varied_);
    WriteFile("source/deep/er/a b#1.safetensors", std::string(kWeightBytes, 'a'));
    WriteFile("source/empty", "");
    commit_ = server_.Publish("org/tiny", "source");
    ObserveDownloads({.on_progress =
                          [this](const DownloadProgress& progress) {
                            const std::scoped_lock lock(mutex_);
                            progress_.push_back(progress);
                          },
                      .on_notice =
                          [this](const std::string& notice) {
                            const std::scoped_lock lock(mutex_);
                            notices_.push_back(notice);
                          }});
  }

  ~Hub() override {
    ObserveDownloads({});
    while (!variables_.empty()) variables_.pop_back();
  }

  void Set(const char* name, const char* value) { variables_.emplace_back(name, value); }

  /// Notes the waits, and does not spend them.
  io::HubRepository Open(const std::string& name = "hf:org/tiny") {
    io::HubSettings settings = io::HubSettings::FromEnvironment();
    settings.wait = [this](std::chrono::milliseconds time) {
      waits_.push_back(time.count() / 1000);
    };
    return io::HubRepository(io::ParseHubName(name), settings);
  }

  std::string Pinned() const { return "hf:org/tiny@" + commit_; }
  std::string Fetched(const std::string& file) { return ReadFile(Open().Fetch(file).value_or("")); }

  void Disconnect() {
    server_.Intercept([](const Request&, Reply& reply) { reply.dropped = true; });
  }

  /// Changes the replies that hold the weights.
  void InStorage(const std::function<void(Reply&)>& change) {
    server_.Intercept([change](const Request& request, Reply& reply) {
      if (request.to_storage) change(reply);
    });
  }

  /// The Range of each request to the storage since the last call.
  Strings Ranges() {
    Strings ranges;
    for (Request& request : server_.TakeRequests()) {
      if (request.to_storage) ranges.push_back(request.headers["range"]);
    }
    return ranges;
  }

  /// Has a download of the weights fail after 300,000 bytes, and returns the file that it leaves.
  fs::path CutOff() {
    InStorage([](Reply& reply) { reply.cut_at = reply.status == 200 ? 300'000 : 0; });
    EXPECT_TRUE(Fails([&] { Open().Fetch(kWeights); },
                      {"model.safetensors was cut off at 293.0 KiB of 976.6 KiB", "5 tries"}));
    server_.Intercept(nullptr);
    server_.TakeRequests();
    return cache_ / "blobs" / NamesIn(cache_ / "blobs").at(0);
  }

  ScratchFolder scratch_;
  std::list<ScopedVariable> variables_;
  const fs::path cache_ = fs::absolute("home/hub/models--org--tiny");
  std::string varied_;
  std::string commit_;
  std::vector<int64_t> waits_;
  std::mutex mutex_;
  std::vector<DownloadProgress> progress_;
  Strings notices_;
  HubServer server_;
};

TEST_F(Hub, WritesTheLayoutOfTheSharedCache) {
  const io::HubRepository repository = Open();
  EXPECT_EQ(repository.commit(), commit_);
  EXPECT_EQ(repository.pinned_name(), Pinned());
  const fs::path snapshot = cache_ / "snapshots" / commit_;
  EXPECT_EQ(repository.folder(), snapshot);
  EXPECT_EQ(repository.Fetch("config.json"), snapshot / "config.json");
  EXPECT_EQ(Fetched("deep/er/a b#1.safetensors"), std::string(kWeightBytes, 'a'));
  EXPECT_EQ(repository.Fetch("absent.json"), std::nullopt);

  EXPECT_EQ(ReadFile(snapshot / "config.json"), "hello\n");
  EXPECT_EQ(ReadFile(cache_ / "refs/main"), commit_);
  EXPECT_THAT(NamesIn(cache_ / "blobs"), ElementsAre(kWeightsDigest, kConfigDigest));
  EXPECT_EQ(fs::read_symlink(snapshot / "config.json"), fs::path("../../blobs") / kConfigDigest);
  EXPECT_EQ(fs::read_symlink(snapshot / "deep/er/a b#1.safetensors"),
            fs::path("../../../../blobs") / kWeightsDigest);
  EXPECT_THAT(NamesIn(cache_ / ".no_exist" / commit_), ElementsAre("absent.json"));
  EXPECT_EQ(Fetched("empty"), "");
}

TEST_F(Hub, ReportsProgressOnlyOfWhatItDownloads) {
  EXPECT_EQ(Fetched(kWeights), varied_);
  ASSERT_GE(progress_.size(), 3U);
  EXPECT_EQ(progress_.front().stage, Stage::kStarted);
  EXPECT_EQ(progress_.front().file, kWeights);
  EXPECT_EQ(progress_.front().total_bytes, kWeightBytes);
  EXPECT_EQ(progress_[progress_.size() - 2].bytes, kWeightBytes);
  EXPECT_EQ(progress_.back().stage, Stage::kFinished);
  progress_.clear();
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_TRUE(progress_.empty());
}

TEST_F(Hub, AnObserverCanEndADownload) {
  ObserveDownloads({.on_progress = [](const DownloadProgress& progress) {
    if (progress.stage == Stage::kRunning) throw Error("enough");
  }});
  EXPECT_TRUE(Fails([&] { Open().Fetch(kWeights); }, {"enough"}));
  ObserveDownloads({});
  EXPECT_EQ(Fetched(kWeights), varied_);
}

TEST_F(Hub, ACachedCommitNeedsNeitherTheNetworkNorTheModule) {
  Fetched(kWeights);
  Open().Fetch("absent.json");
  server_.TakeRequests();
  Set("SINGA_CURL_MODULE", "absent.so");
  EXPECT_EQ(ReadFile(Open(Pinned()).Fetch(kWeights).value_or("")), varied_);
  EXPECT_EQ(Open(Pinned()).Fetch("absent.json"), std::nullopt);
  EXPECT_TRUE(server_.TakeRequests().empty());
  EXPECT_TRUE(Refuses([&] { Open(); }, {"needs libcurl", "absent.so"}));
}

TEST_F(Hub, ABranchMovesAndACommitStays) {
  Fetched(kWeights);
  const io::HubRepository before = Open();
  WriteFile("source/config.json", "changed");
  const std::string next = server_.Publish("org/tiny", "source");
  server_.TakeRequests();
  EXPECT_EQ(ReadFile(before.Fetch("config.json").value_or("")), "hello\n");
  EXPECT_EQ(Fetched("config.json"), "changed");
  EXPECT_EQ(ReadFile(cache_ / "refs/main"), next);
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_THAT(Ranges(), IsEmpty()) << "both commits have the same blob";
}

TEST_F(Hub, ARevisionMayHaveSlashesAndNoConfig) {
  fs::remove("source/config.json");
  const std::string commit = server_.Publish("org/tiny", "source", "refs/pr/3");
  EXPECT_EQ(Open("hf:org/tiny@refs/pr/3").commit(), commit);
  EXPECT_EQ(ReadFile(cache_ / "refs/refs/pr/3"), commit);
}

TEST_F(Hub, WithoutANetworkABranchComesFromTheCache) {
  Fetched("config.json");
  Disconnect();
  EXPECT_EQ(Fetched("config.json"), "hello\n");
  EXPECT_THAT(waits_, IsEmpty());
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("using commit " + commit_)));
  EXPECT_TRUE(Fails([&] { Open().Fetch("unknown.json"); }, {"cannot be reached", "unknown.json"}));
  EXPECT_TRUE(Fails([&] { Open("hf:org/other"); }, {"hf:org/other", "cannot be reached"}));
}

TEST_F(Hub, OfflineSendsNothing) {
  CutOff();
  Fetched("config.json");
  server_.TakeRequests();
  notices_.clear();
  Set("HF_HUB_OFFLINE", "True");
  EXPECT_EQ(Fetched("config.json"), "hello\n");
  EXPECT_TRUE(Refuses([&] { Open().Fetch(kWeights); }, {kWeights, "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(Refuses([&] { Open("hf:org/tiny@v2"); }, {"org/tiny@v2", "HF_HUB_OFFLINE"}));
  EXPECT_TRUE(Refuses([&] { Open().Fetch("unknown.json"); },
                      {"whether this model has unknown.json", "hf download org/tiny"}));
  EXPECT_TRUE(server_.TakeRequests().empty());
  Set("HF_HUB_OFFLINE", "maybe");
  EXPECT_TRUE(Refuses([&] { Open(); }, {"HF_HUB_OFFLINE is \"maybe\""}));
}

TEST_F(Hub, UsesTheListingThatHuggingfaceHubKeeps) {
  Open();
  WriteFile(cache_ / "trees" / (commit_ + ".json"),
            R"({"format_version": 1, "files": {"config.json": {"size": 6}}})");
  Set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(Open().Fetch("absent.json"), std::nullopt);
  EXPECT_THAT(notices_, IsEmpty());
  EXPECT_TRUE(Refuses([&] { Open().Fetch("config.json"); }, {"config.json is not in the cache"}));
}

TEST_F(Hub, RepairsADeletedBlobAndADamagedRef) {
  Fetched("config.json");
  fs::remove(cache_ / "blobs" / kConfigDigest);
  WriteFile(cache_ / "refs/main", "..");
  EXPECT_EQ(Fetched("config.json"), "hello\n");
  EXPECT_EQ(ReadFile(cache_ / "refs/main"), commit_);
}

TEST_F(Hub, FindsTheCacheByItsVariables) {
  const auto cache = [] { return io::HubSettings::FromEnvironment().cache; };
  Set("HOME", "/h");
  Set("HF_HOME", nullptr);
  EXPECT_EQ(cache(), "/h/.cache/huggingface/hub");
  Set("XDG_CACHE_HOME", "/x");
  EXPECT_EQ(cache(), "/x/huggingface/hub");
  Set("HF_HOME", "~/hf");
  EXPECT_EQ(cache(), "/h/hf/hub");
  Set("HF_HUB_CACHE", "/c");
  EXPECT_EQ(cache(), "/c");
}

TEST_F(Hub, SaysWhatIsMissingOrClosed) {
  server_.Publish("org/gated", "source", "main", HubServer::Access::kGated);
  server_.Publish("org/private", "source", "main", HubServer::Access::kPrivate);
  for (const std::string name : {"hf:org/absent", "hf:org/private"})
    EXPECT_TRUE(Refuses([&] { Open(name); }, {name, "no such repository", "set HF_TOKEN"}));
  EXPECT_TRUE(Refuses([&] { Open("hf:org/gated"); },
                      {"is gated", server_.url() + "/org/gated", "set HF_TOKEN"}));
  for (const std::string& revision : {std::string("v2"), std::string(40, 'f')}) {
    EXPECT_TRUE(Refuses([&] { Open("hf:org/tiny@" + revision); },
                        {"hf:org/tiny has no revision \"" + revision}));
  }
  Set("HF_TOKEN", "hf_wrong");
  EXPECT_TRUE(Refuses([&] { Open("hf:org/gated"); }, {"is gated", "token is valid"}));
  Set("HF_ENDPOINT", "file:///");
  EXPECT_TRUE(Refuses([&] { Open(); }, {"HF_ENDPOINT is no URL"}));
  EXPECT_THAT(waits_, IsEmpty());
  EXPECT_FALSE(fs::exists("home"));
}

TEST_F(Hub, TheTokenGoesOnlyToTheHub) {
  server_.Publish("org/private", "source", "main", HubServer::Access::kPrivate);
  WriteFile("home/token", std::string(HubServer::kToken) + "\r\n");
  EXPECT_EQ(ReadFile(Open("hf:org/private").Fetch(kWeights).value_or("")), varied_);
  const std::vector<Request> requests = server_.TakeRequests();
  EXPECT_EQ(std::ranges::count(requests, true, &Request::to_storage), 1);
  for (const Request& request : requests)
    EXPECT_NE(request.headers.contains("authorization"), request.to_storage) << request.path;

  WriteFile("home/token", "hf_stale");
  Set("HF_TOKEN", HubServer::kToken);
  EXPECT_EQ(Open("hf:org/private").commit(), commit_);
}

TEST_F(Hub, NoMessageHoldsTheToken) {
  const auto message = [&]() -> std::string {
    try {
      return Open().commit();
    } catch (const Error& error) {
      return error.what();
    }
  };
  const auto secret = testing::Not(HasSubstr("OnlyForTests"));
  Set("HF_TOKEN", HubServer::kToken);
  server_.Intercept([](const Request& request, Reply& reply) {
    reply = {.status = 500, .headers = {{"X-Error-Message", request.headers.at("authorization")}}};
  });
  EXPECT_THAT(message(), testing::AllOf(HasSubstr("HTTP 500"), secret));
  EXPECT_THAT(notices_, testing::AllOf(testing::SizeIs(4), testing::Each(secret)));
  Set("HF_TOKEN", "hf_OnlyForTests\r\nX-Other: 1");
  EXPECT_THAT(message(), testing::AllOf(HasSubstr("HF_TOKEN holds more than a token"), secret));
}

TEST_F(Hub, NoNameFromAServerLeavesTheCache) {
  const io::HubRepository repository = Open();
  const auto before = Fingerprint(".");
  for (const std::string& file : Strings{"", ".", "..", "../x", "a/../../x", "/x", "a//b", "a/",
                                         "..\\x", std::string("a\0b", 3), std::string(256, 'a')})
    EXPECT_TRUE(Refuses([&] { repository.Fetch(file); }, {"hf:org/tiny"})) << file;
  const auto send = [&](const char* header, const std::string& value) {
    server_.Intercept([=](const Request&, Reply& reply) { reply.headers[header] = value; });
  };
  const std::string outside = "../../../../" + std::string(28, 'a');
  send("X-Linked-ETag", outside);
  EXPECT_TRUE(Refuses([&] { repository.Fetch(kWeights); }, {"no digest for model.safetensors"}));
  send("X-Repo-Commit", outside);
  EXPECT_TRUE(Refuses([&] { Open(); }, {"names no commit"}));
  send("X-Repo-Commit", std::string(40, 'e'));
  EXPECT_TRUE(Refuses([&] { repository.Fetch(kWeights); }, {"of another commit"}));
  send("Location", "file://" + fs::absolute("source/config.json").string());
  EXPECT_TRUE(Refuses([&] { repository.Fetch("config.json"); }, {"not HTTPS"}));
  send("Location", "/org/tiny/resolve/main/config.json");
  EXPECT_TRUE(Refuses([&] { repository.Fetch("config.json"); }, {"redirects more than"}));
  EXPECT_EQ(Fingerprint("."), before);
}

TEST_F(Hub, WaitsAsLongAsTheServerAsks) {
  const auto answer_first = [&](std::list<Reply> replies) {
    server_.Intercept([replies](const Request&, Reply& reply) mutable {
      if (replies.empty()) return;
      reply = replies.front();
      replies.pop_front();
    });
  };
  answer_first({{.status = 429, .headers = {{"Retry-After", "17"}}},
                {.status = 503},
                {.status = 429, .headers = {{"RateLimit", "\"resolvers\";r=0;t=55"}}}});
  EXPECT_EQ(Open().commit(), commit_);
  EXPECT_THAT(waits_, ElementsAre(17, 2, 55));

  waits_.clear();
  answer_first({{.status = 429, .headers = {{"Retry-After", "4000"}}}});
  EXPECT_TRUE(Fails([&] { Open(Pinned()).Fetch(kWeights); }, {"HTTP 429", "in 4000 seconds"}));
  answer_first(std::list<Reply>(5, {.status = 502}));
  EXPECT_TRUE(Fails([&] { Open(Pinned()).Fetch(kWeights); }, {"HTTP 502", "5 tries"}));
  EXPECT_THAT(waits_, ElementsAre(1, 2, 4, 8));
}

TEST_F(Hub, GoesOnWhileEachTryBringsBytes) {
  InStorage([](Reply& reply) { reply.cut_at = 150'000; });
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_THAT(Ranges(), ElementsAre("", "bytes=150000-", "bytes=300000-", "bytes=450000-",
                                    "bytes=600000-", "bytes=750000-", "bytes=900000-"));
}

TEST_F(Hub, ResumesADownloadThatWasCutOff) {
  const fs::path partial = CutOff();
  EXPECT_EQ(partial.extension(), ".incomplete");
  EXPECT_EQ(progress_.back().stage, Stage::kFailed);
  EXPECT_THAT(NamesIn(Open().folder()), IsEmpty());
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_THAT(Ranges(), ElementsAre("bytes=300000-"));
  EXPECT_FALSE(fs::exists(partial));
}

TEST_F(Hub, StartsOverIfTheServerCannotResume) {
  CutOff();
  InStorage([this](Reply& reply) { reply = {.body = varied_}; });
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_THAT(Ranges(), ElementsAre("bytes=300000-"));
}

TEST_F(Hub, StartsOverIfWhatWasLeftIsDamaged) {
  Damage(CutOff());
  EXPECT_EQ(Fetched(kWeights), varied_);
  EXPECT_THAT(Ranges(), ElementsAre("bytes=300000-", ""));
}

TEST_F(Hub, KeepsNoFileOfTheWrongDigestOrSize) {
  for (const bool longer : {false, true}) {
    server_.Intercept([longer](const Request&, Reply& reply) {
      if (reply.status != 200) return;
      reply.body[3] ^= longer ? 0 : 1;
      if (longer && reply.body.size() == kWeightBytes) reply.body += "more";
    });
    EXPECT_TRUE(Fails([&] { Open().Fetch(kWeights); }, {"model.safetensors has arrived damaged"}));
    if (!longer) {
      EXPECT_TRUE(Fails([&] { Open().Fetch("config.json"); }, {"config.json has arrived damaged"}));
    }
    EXPECT_THAT(NamesIn(cache_ / "blobs"), IsEmpty());
  }
}

TEST_F(Hub, AFailingStorageIsNoMissingFile) {
  for (const int status : {403, 404}) {
    InStorage([status](Reply& reply) { reply = {.status = status, .body = "an error page"}; });
    EXPECT_TRUE(Fails([&] { Open().Fetch(kWeights); }, {"cut off at 0 B"}));
  }
}

TEST_F(Hub, WorksWithAMirrorThatGivesNoReasons) {
  fs::remove("source/config.json");
  const std::string commit = server_.Publish("org/tiny", "source");
  server_.Intercept([](const Request&, Reply& reply) {
    if (reply.status >= 400) reply = {.status = 404};
  });
  EXPECT_EQ(Open().commit(), commit);
  EXPECT_EQ(Open().Fetch("absent.json"), std::nullopt);
  EXPECT_FALSE(fs::exists(cache_ / ".no_exist" / commit)) << "the hub itself may have the file";
  EXPECT_TRUE(Refuses([&] { Open("hf:org/tiny@" + std::string(40, 'f')); }, {"no revision"}));

  server_.Intercept([](const Request&, Reply& reply) { reply = {.status = 404}; });
  EXPECT_EQ(Open("hf:org/tiny@" + commit).Fetch(kWeights), std::nullopt);
  Disconnect();
  EXPECT_EQ(Open().Fetch("absent.json"), std::nullopt);
  EXPECT_THAT(waits_, IsEmpty());
  server_.Intercept(nullptr);
  EXPECT_EQ(Fetched(kWeights), varied_);
}

TEST_F(Hub, GoesThroughAProxy) {
  HubServer proxy;
  proxy.Publish("org/tiny", "source");
  Set("http_proxy", proxy.url().c_str());
  EXPECT_EQ(Fetched("config.json"), "hello\n");
  EXPECT_THAT(proxy.TakeRequests().at(0).path, testing::StartsWith(server_.url()));
  EXPECT_TRUE(server_.TakeRequests().empty());
}

TEST_F(Hub, OneOfManyDownloadsAndTheOthersWait) {
  constexpr int kFetchers = 4;
  // The lock belongs to an open file, so threads contend for it as processes do.
  const std::string file = "deep/er/a b#1.safetensors";
  fs::create_directories("home/hub/.locks/models--org--tiny");
  std::optional<io::OutputFile> held;
  ASSERT_TRUE(
      held.emplace(std::string("home/hub/.locks/models--org--tiny/") + kWeightsDigest + ".lock")
          .TryLock());
  int waiting = 0;
  ObserveDownloads({.on_notice = [&](const std::string&) {
    const std::scoped_lock lock(mutex_);
    if (++waiting == kFetchers) held.reset();
  }});
  std::array<std::future<std::string>, kFetchers> fetchers;
  for (auto& fetcher : fetchers)
    fetcher = std::async(std::launch::async, [&] { return Fetched(file); });
  for (auto& fetcher : fetchers) EXPECT_EQ(fetcher.get(), std::string(kWeightBytes, 'a'));
  EXPECT_EQ(waiting, kFetchers);
  EXPECT_THAT(Ranges(), ElementsAre(""));
}

}  // namespace
}  // namespace singa::test
