#pragma once

// What it takes to run oneDNN without allocating, and the differences between its 2.x and 3.x.

#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <initializer_list>
#include <utility>
#include <vector>

namespace singa::cpu {

const dnnl::engine& CpuEngine();

/// Attributes under which the caller lends the scratch memory. That also lets a primitive run on
/// another thread than the one that made it.
dnnl::primitive_attr BorrowedScratch();

/// The descriptor of a `Kind` of primitive. `arguments` are those of the operation, and `hint` is
/// the forward descriptor that a backward one needs.
template <typename Kind, typename... Hint, typename... Arguments>
typename Kind::primitive_desc Describe(const std::tuple<Arguments...>& arguments,
                                       const dnnl::primitive_attr& attributes,
                                       const Hint&... hint) {
  return std::apply(
      [&](const auto&... argument) {
#if DNNL_VERSION_MAJOR >= 3
        return typename Kind::primitive_desc(CpuEngine(), argument..., hint..., attributes);
#else
        return typename Kind::primitive_desc(typename Kind::desc(argument...), attributes,
                                             CpuEngine(), hint...);
#endif
      },
      arguments);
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
