#include "backend/cpu/onednn.h"

#include "core/check.h"
#include "core/system/resource_limits.h"

namespace singa::cpu {
namespace {

dnnl::primitive Generate(const dnnl::primitive_desc_base& descriptor) {
  constexpr size_t kMostCodeBytes = size_t{16} << 20;
  RequireAddressSpace(kMostCodeBytes, "the code that oneDNN generates");
  return {descriptor.get()};
}

}  // namespace

void RequireSuccess(dnnl_status_t status) {
  Require<OutOfMemoryError>(status != dnnl_out_of_memory, "out of memory within oneDNN");
  Require<Error>(status == dnnl_success, "oneDNN failed with status {}", static_cast<int>(status));
}

const dnnl::engine& CpuEngine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::primitive_attr BorrowedScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

Primitive::Primitive(const dnnl::primitive_desc_base& descriptor, std::initializer_list<int> roles)
    : primitive_(Generate(descriptor)),
      stream_(CpuEngine()),
      scratch_bytes_(descriptor.scratchpad_desc().get_size()) {
  const auto add = [&](int role) {
    const dnnl::memory::desc format = descriptor.query_md(dnnl::query::exec_arg_md, role);
    dnnl::memory& memory = memories_.emplace_back();
    if (format.get_size() == 0) return;
    memory = dnnl::memory(format, CpuEngine(), DNNL_MEMORY_NONE);
    arguments_.push_back({role, memory.get()});
  };
  for (const int role : roles) add(role);
  add(DNNL_ARG_SCRATCHPAD);
}

Primitive Primitive::Reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return {dnnl::reorder::primitive_desc(CpuEngine(), from, CpuEngine(), to, BorrowedScratch()),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

void Primitive::Run(std::initializer_list<void*> addresses, void* scratch) {
  for (size_t i = 0; i < memories_.size(); ++i) {
    if (!memories_[i]) continue;
    memories_[i].set_data_handle(i < addresses.size() ? addresses.begin()[i] : scratch);
  }
  // The C++ wrapper would build its argument list on the heap at each call.
  RequireSuccess(dnnl_primitive_execute(primitive_.get(), stream_.get(),
                                        static_cast<int>(arguments_.size()), arguments_.data()));
  stream_.wait();
}

}  // namespace singa::cpu
