#pragma once

// The ranks of one NCCL communicator, and how their all-reduces meet on the devices.

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace singa::simulator {

enum class CollectiveKind : uint8_t { kAllReduce, kReduceScatter, kAllGather };

/// What the ranks must agree on in one collective call.
struct Signature {
  size_t count;  ///< Of the smaller of the input and the output.
  ncclDataType_t type;
  bool captured;
  int64_t index;  ///< Among its rank's calls in that capture, or among those outside any.
  CollectiveKind kind;
  size_t ranks;

  /// 0 for a type that is not modelled.
  size_t element_bytes() const;
  size_t bytes() const { return count * element_bytes(); }
  size_t input_bytes() const {
    return bytes() * (kind == CollectiveKind::kReduceScatter ? ranks : 1);
  }
  size_t output_bytes() const { return bytes() * (kind == CollectiveKind::kAllGather ? ranks : 1); }
  bool operator==(const Signature&) const = default;
};

struct Rank {
  /// An all-reduce that has started on the device.
  struct Running {
    Signature signature;
    std::vector<std::byte> values;  ///< This rank's, and then the sums.
    bool summed = false;
  };

  std::optional<int> device;  ///< Once it has joined.
  bool connected = false;     ///< Once the host has asked for an all-reduce.
  bool aborted = false;
  bool closed = false;  ///< Aborted or destroyed.
  int calls = 0;        ///< Its AllReduce objects, in queues and in graphs.
  int64_t next_live = 0, next_captured = 0;
  std::optional<Running> running;
};

struct Group {
  std::vector<Rank> ranks;
  ncclResult_t error = ncclSuccess;
  int64_t sums = 0;

  /// Reports a misuse that no single call is to blame for, and makes it every rank's error.
  void Refuse(const char* call, const std::string& reason);
};

/// One rank's part in an all-reduce, or in either of its halves. It reads as early, and writes as
/// late, as its stream allows. A sum that is aborted or refused leaves NaN.
class AllReduce {
 public:
  AllReduce(std::shared_ptr<Group> group, int rank, const Signature& signature, const void* input,
            void* output);
  AllReduce(const AllReduce&) = delete;
  AllReduce& operator=(const AllReduce&) = delete;
  ~AllReduce();

  /// As Work::resume. A graph runs it again and again.
  bool Resume();

 private:
  void Start();

  std::shared_ptr<Group> group_;
  Rank& rank_;
  size_t first_;  // Where its output starts in the result.
  Signature signature_;
  const std::byte* input_;
  void* output_;
  bool started_ = false;
};

}  // namespace singa::simulator
