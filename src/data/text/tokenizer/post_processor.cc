#include "data/text/tokenizer/post_processor.h"

namespace singa::data::tokenization {
namespace {

void ReadTemplate(const Component& step, int64_t size, std::vector<int32_t>& before,
                  std::vector<int32_t>& after) {
  int texts = 0;
  for (const Component& item : step["single"].Items()) {
    if (!item["Sequence"].IsNull()) {
      ++texts;
      continue;
    }
    const std::string& name = item["SpecialToken"]["id"].Text();
    for (const Component& id : step["special_tokens"][name]["ids"].Items())
      (texts == 0 ? before : after).push_back(id.Below(size));
  }
  if (texts != 1) step["single"].Refuse("it must have the text exactly once");
}

int32_t ReadTokenWithId(const Component& pair, int64_t size) {
  const std::vector<Component> items = pair.Items();
  if (items.size() != 2) pair.Refuse("it must be a token and its id");
  return items[1].Below(size);
}

}  // namespace

PostProcessor::PostProcessor(const Component& post_processor, int64_t size) {
  for (const Component& step : post_processor.Steps("processors")) {
    std::vector<int32_t> before;
    if (step.type() == "TemplateProcessing") {
      ReadTemplate(step, size, before, suffix);
    } else if (step.type() == "RobertaProcessing") {
      before.push_back(ReadTokenWithId(step["cls"], size));
      suffix.push_back(ReadTokenWithId(step["sep"], size));
    } else if (step.type() != "ByteLevel") {  // That one changes only offsets.
      step["type"].RefuseChoice("TemplateProcessing, RobertaProcessing, ByteLevel and Sequence");
    }
    prefix.insert(prefix.begin(), before.begin(), before.end());
  }
}

}  // namespace singa::data::tokenization
