#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "backend/cuda/runtime.h"

namespace singa::cuda {

/// The stream in which a device runs its work, with a branch for work that runs beside it. Any
/// thread may use it, by taking a Turn.
class Queue {
 public:
  /// While it lives, the device is current and no other thread queues work. So the launches of one
  /// operation stay together, and can share the device's scratch memory. Turns nest.
  class Turn {
   public:
    explicit Turn(Queue& queue) : queue_(queue), lock_(queue.mutex_), scope_(queue.index_) {}

    /// Where kernels go.
    cudaStream_t stream() const { return queue_.target_->stream.get(); }
    /// The same for what cannot be recorded, such as "a wait". Throws Error during a recording.
    cudaStream_t LiveStream(const char* what) const;

    /// The branch. What goes there comes after all that is queued so far, and runs beside what
    /// follows, until a Join. A Synchronize, a replay and the end of a recording also join it.
    cudaStream_t Fork() const;
    void Join() const { queue_.target_->Join(); }

   private:
    Queue& queue_;
    std::scoped_lock<std::recursive_mutex> lock_;
    DeviceScope scope_;
  };

  /// Throws Error if the GPU cannot be used.
  explicit Queue(int index);

  int index() const { return index_; }
  const std::string& model() const { return model_; }
  /// Whether it has TF32 and bfloat16, as every GPU since Ampere does.
  bool has_short_floats() const { return has_short_floats_; }
  int multiprocessors() const { return multiprocessors_; }

  /// Waits for the work queued so far. It takes no Turn and does not throw, so it is for
  /// destructors. The next Synchronize will still report a fault.
  cudaError_t Drain() const noexcept;
  void Synchronize();

  /// Calls `work`, and returns what it queued as a graph, having run none of it. Other threads wait
  /// meanwhile. Throws Error if that is impossible, and the queue is then as it was.
  Graph Record(const std::function<void()>& work);
  void Replay(const Graph& graph);

 private:
  struct Lane {
    Stream stream, branch;
    Event forked, joined;
    bool open = false;  ///< Whether the branch has work that the stream does not wait for.

    static Lane Make();
    void Join();
  };

  const int index_;
  std::string model_;
  bool has_short_floats_ = false;
  int multiprocessors_ = 0;
  Lane live_;
  Lane recorder_;  // Apart from live_, so that Drain is legal at any time.

  std::recursive_mutex mutex_;  // Guards target_, what is open, and the order of launches.
  Lane* target_ = &live_;
};

}  // namespace singa::cuda
