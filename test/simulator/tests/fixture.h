#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "simulator/counters.h"

/// The call must return `status`, count one refusal, and print a reason that contains `words`.
#define EXPECT_REFUSED(call, status, words)                                                   \
  do {                                                                                        \
    const int64_t refusals_before = SingaSimulatorCounters().refusals;                        \
    testing::internal::CaptureStderr();                                                       \
    const auto returned = (call);                                                             \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, testing::internal::GetCapturedStderr()); \
    EXPECT_EQ(returned, status);                                                              \
    EXPECT_EQ(SingaSimulatorCounters().refusals, refusals_before + 1);                        \
  } while (false)

/// Success is 0 in all of NVIDIA's libraries.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace singa::simulator {

using Floats = std::vector<float>;

/// A stream on device 0, and memory and knobs that last for one test.
class SimulatorTest : public testing::Test {
 protected:
  SimulatorTest() {
    EXPECT_OK(cudaSetDevice(0));
    stream = NewStream();
    cudaGetLastError();
  }

  ~SimulatorTest() override {
    for (const std::string& knob : knobs_) unsetenv(knob.c_str());
    for (void* block : blocks_) EXPECT_OK(cudaFree(block));
    for (void* block : pinned_) EXPECT_OK(cudaFreeHost(block));
    for (cudaStream_t each : streams_) EXPECT_OK(cudaStreamDestroy(each));
    EXPECT_EQ(SingaSimulatorCounters().live_blocks, 0);
  }

  void SetKnob(const std::string& name, const char* value) {
    setenv(knobs_.emplace_back("SINGA_SIMULATOR_" + name).c_str(), value, 1);
  }

  cudaStream_t NewStream() {
    EXPECT_OK(cudaStreamCreateWithFlags(&streams_.emplace_back(), cudaStreamNonBlocking));
    return streams_.back();
  }

  static cudaEvent_t Record(cudaStream_t on, unsigned flags = cudaEventDefault) {
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreateWithFlags(&event, flags));
    EXPECT_OK(cudaEventRecord(event, on));
    return event;
  }

  template <typename T = float>
  T* Fresh(size_t count) {
    EXPECT_OK(cudaMalloc(&blocks_.emplace_back(), count * sizeof(T)));
    return static_cast<T*>(blocks_.back());
  }

  float* PinnedCell(float value) {
    EXPECT_OK(cudaMallocHost(&pinned_.emplace_back(), sizeof value));
    return &(*static_cast<float*>(pinned_.back()) = value);
  }

  template <typename T = float>
  T* Upload(const std::vector<T>& values) {
    T* data = Fresh<T>(values.size());
    EXPECT_OK(cudaMemcpyAsync(data, values.data(), values.size() * sizeof(T),
                              cudaMemcpyHostToDevice, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
    return data;
  }

  template <typename T>
  std::vector<T> Download(const T* data, size_t count) const {
    std::vector<T> values(count);
    EXPECT_OK(
        cudaMemcpyAsync(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
    return values;
  }

  void BeginCapture() const {
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  }

  cudaGraphExec_t EndCapture() const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_OK(cudaGraphDestroy(graph));
    return executable;
  }

  void ExpectCaptureSpoilt() const {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  }

  cudaStream_t stream = nullptr;

 private:
  std::vector<std::string> knobs_;
  std::vector<void*> blocks_;
  std::vector<void*> pinned_;
  std::vector<cudaStream_t> streams_;
};

}  // namespace singa::simulator
