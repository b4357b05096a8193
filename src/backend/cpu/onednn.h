#pragma once

// What it takes to run oneDNN without allocating, and the differences between its 2.x and 3.x.

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

namespace singa::cpu {

/// For a scope, keeps oneDNN on the calling thread, whose OpenMP setting it follows. The host then
/// gets its own setting back. Every call of oneDNN needs one, so that OpenMP starts no thread.
class ScopedSingleThread {
 public:
  ScopedSingleThread() { omp_set_num_threads(1); }
  ScopedSingleThread(const ScopedSingleThread&) = delete;
  ScopedSingleThread& operator=(const ScopedSingleThread&) = delete;
  ~ScopedSingleThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

/// Throws OutOfMemoryError or Error unless a call of oneDNN has succeeded.
void RequireSuccess(dnnl_status_t status);

const dnnl::engine& CpuEngine();

/// Attributes under which the caller lends the scratch memory. That also lets a primitive run on
/// another thread than the one that made it.
dnnl::primitive_attr BorrowedScratch();

/// The descriptor of the best `Kind` of primitive whose name `accepts` takes. `arguments` are those
/// of the operation, and `hint` is the forward descriptor that a backward one needs.
template <typename Kind, typename Accepts, typename... Hint, typename... Arguments>
typename Kind::primitive_desc DescribeIf(const Accepts& accepts,
                                         const std::tuple<Arguments...>& arguments,
                                         const dnnl::primitive_attr& attributes,
                                         const Hint&... hint) {
  return std::apply(
      [&](const auto&... argument) {
#if DNNL_VERSION_MAJOR >= 3
        typename Kind::primitive_desc found(CpuEngine(), argument..., hint..., attributes);
#else
        const typename Kind::desc operation(argument...);  // The search goes on reading it.
        typename Kind::primitive_desc found(operation, attributes, CpuEngine(), hint...);
#endif
        while (!accepts(found.impl_info_str())) {
          if (!found.next_impl()) throw dnnl::error(dnnl_unimplemented, "it has no sound kernel");
        }
        return found;
      },
      arguments);
}

/// The same for the best of all.
template <typename Kind, typename... Rest>
typename Kind::primitive_desc Describe(const Rest&... rest) {
  return DescribeIf<Kind>([](const char* /*name*/) { return true; }, rest...);
}

/// A primitive with its argument list built once. Only the addresses change from run to run.
class Primitive {
 public:
  Primitive() = default;
  /// `roles` are the DNNL_ARG_ numbers of the arguments, in the order in which Run takes them.
  Primitive(const dnnl::primitive_desc_base& descriptor, std::initializer_list<int> roles);

  /// A primitive that copies its first argument, of one format, to its second, of another.
  static Primitive Reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  size_t scratch_bytes() const { return scratch_bytes_; }

  /// An argument that the primitive was described without, such as a bias, is ignored.
  void Run(std::initializer_list<void*> addresses, void* scratch);

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;  // One per role, empty where unused, then the scratch.
  std::vector<dnnl_exec_arg_t> arguments_;
  size_t scratch_bytes_ = 0;
};

}  // namespace singa::cpu
