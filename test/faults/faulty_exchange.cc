// The points at which SINGA_FAULTS can strike a worker.

#include "faults/scripted_faults.h"
#include "ops/kernels/elementwise.h"
#include "train/exchange/param_exchange.h"

namespace singa {
namespace {

class FaultyExchange final : public ParamExchange {
 public:
  FaultyExchange(std::unique_ptr<ParamExchange> inner, const test::ScriptedFaults& faults,
                 const Address& worker, const UpdateParts& updater)
      : inner_(std::move(inner)), faults_(faults), worker_(worker), updater_(updater) {}

  void BeginStep(int64_t step) override {
    Reach("step", step_ = step);
    inner_->BeginStep(step);
  }
  void Collect(Param& param, int64_t step) override {
    inner_->Collect(param, step);
    Reach("collect", step);
  }
  void Update(Param& param, int64_t step) override {
    inner_->Update(param, step);
    Reach("gradient", step);
  }
  void ApplyUpdates(const Tensor& halt) override {
    inner_->ApplyUpdates(halt);
    Reach("apply", step_);
  }
  void Gather(int64_t step) override {
    inner_->Gather(step);
    Reach("checkpoint", step);
  }
  void Release(int64_t step) override {
    Reach("saved", step);
    inner_->Release(step);
  }
  void Finish(int64_t step) override {
    inner_->Finish(step);
    Reach("end", step);
  }
  void Restore(const io::TensorFile& file) override {
    inner_->Restore(file);
    if (!faults_.Off("restore")) return;
    for (const Tensor& slot : updater_.slots()) ops::Fill(slot, 0);
  }

  void Put(Param& param, int64_t step) override { inner_->Put(param, step); }
  void Get(Param& param, int64_t step) override { inner_->Get(param, step); }
  void FinishStep(int64_t step) override { inner_->FinishStep(step); }
  Wishes Agree(int64_t step, Wishes own) override { return inner_->Agree(step, own); }
  void GatherParts(bool with_state) override { inner_->GatherParts(with_state); }
  const io::TensorFile& gathered() const override { return inner_->gathered(); }
  void Save(io::TensorFile& file) const override { inner_->Save(file); }
  comm::WorkerGroup* group() const override { return inner_->group(); }
  bool recordable() const override { return inner_->recordable(); }
  size_t bytes_sent() const override { return inner_->bytes_sent(); }

 private:
  void Reach(const char* point, int64_t step) const { faults_.Reach(worker_, point, step); }

  std::unique_ptr<ParamExchange> inner_;
  const test::ScriptedFaults& faults_;
  Address worker_;
  const UpdateParts& updater_;
  int64_t step_ = 0;
};

}  // namespace

std::unique_ptr<ParamExchange> WithFaults(std::unique_ptr<ParamExchange> exchange,
                                          const comm::Faults& faults, const Address& worker,
                                          const UpdateParts& updater) {
  const auto& script = dynamic_cast<const test::ScriptedFaults&>(faults);
  if (!script.has_traps() && !script.Off("restore")) return exchange;
  return std::make_unique<FaultyExchange>(std::move(exchange), script, worker, updater);
}

}  // namespace singa
