#include "data/text/tokenizer/post_processor.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace singa::data::tokenization {
namespace {

using TemplateSlot = PostProcessor::Slot;
using SlotKind = TemplateSlot::Kind;

PostProcessor::Template ReadTemplate(const Component& items, const Component& step, int64_t size) {
  constexpr size_t kMostSlots = 1024;
  const auto type_of = [](const Component& item) {
    return item["type_id"].IsNull() ? 0 : item["type_id"].Below(INT32_MAX);
  };
  PostProcessor::Template slots;
  for (const Component& item : items.Items()) {
    if (const Component text = item["Sequence"]; !text.IsNull()) {
      const std::string name = text["id"].TextOr("A");
      if (name != "A" && name != "B") text["id"].RefuseChoice("A and B");
      slots.push_back({name == "A" ? SlotKind::kFirstText : SlotKind::kSecondText, type_of(text)});
      continue;
    }
    const Component token = item["SpecialToken"];
    for (const Component& id : step["special_tokens"][token["id"].Text()]["ids"].Items())
      slots.push_back({SlotKind::kToken, type_of(token), id.Below(size)});
    if (slots.size() > kMostSlots)
      items.Refuse(fmt::format("it has more than {} tokens", kMostSlots));
  }
  return slots;
}

bool HasEachTextOnce(const PostProcessor::Template& slots, bool pair) {
  return std::ranges::count(slots, SlotKind::kFirstText, &TemplateSlot::kind) == 1 &&
         std::ranges::count(slots, SlotKind::kSecondText, &TemplateSlot::kind) == (pair ? 1 : 0);
}

TemplateSlot ReadTokenWithId(const Component& pair, int64_t size) {
  const std::vector<Component> items = pair.Items();
  if (items.size() != 2) pair.Refuse("it must be a token and its id");
  return {.kind = SlotKind::kToken, .id = items[1].Below(size)};
}

/// The shorter text keeps up to half of the room, and the longer one gets the rest. Of two equal
/// texts, the second counts as the longer. Returns true if it cut any.
bool TruncateLongestFirst(std::span<const int32_t>& first, std::span<const int32_t>& second,
                          size_t room) {
  if (first.size() + second.size() <= room) return false;
  auto& shorter = first.size() <= second.size() ? first : second;
  auto& longer = first.size() <= second.size() ? second : first;
  shorter = shorter.first(std::min(shorter.size(), room / 2));
  longer = longer.first(room - shorter.size());
  return true;
}

}  // namespace

PostProcessor::PostProcessor(const Component& post_processor, int64_t size)
    : single_{{SlotKind::kFirstText}}, pair_{{SlotKind::kFirstText}, {SlotKind::kSecondText, 1}} {
  bool has_template = false;
  for (const Component& step : post_processor.Steps("processors")) {
    if (step.type() == "ByteLevel") continue;  // It changes only offsets.
    ReadTemplates(step, size);
    // The library would hand it each part of the first one's result as a text of its own.
    if (std::exchange(has_template, true))
      step.Refuse("a second step that adds tokens is not supported");
  }
  for (std::vector<int32_t>* side = &prefix_; const Slot& slot : single_) {
    if (slot.kind == SlotKind::kToken) {
      side->push_back(slot.id);
    } else {
      side = &suffix_;
    }
  }
}

void PostProcessor::ReadTemplates(const Component& step, int64_t size) {
  const std::string& type = step.type();
  if (type == "TemplateProcessing") {
    single_ = ReadTemplate(step["single"], step, size);
    if (!HasEachTextOnce(single_, false))
      step["single"].Refuse("it must have the text exactly once");
    pair_ = step["pair"].IsNull() ? Template() : ReadTemplate(step["pair"], step, size);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const Slot cls = ReadTokenWithId(step["cls"], size);
    const Slot sep = ReadTokenWithId(step["sep"], size);
    const Slot first{SlotKind::kFirstText};
    single_ = {cls, first, sep};
    if (type == "BertProcessing") {
      pair_ = {cls, first, sep, {SlotKind::kSecondText, 1}, {SlotKind::kToken, 1, sep.id}};
    } else {
      pair_ = {cls, first, sep, sep, {SlotKind::kSecondText}, sep};
    }
  } else {
    step["type"].RefuseChoice(
        "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel and Sequence");
  }
}

ModelInput PostProcessor::Apply(std::span<const int32_t> first,
                                std::optional<std::span<const int32_t>> second, int64_t max_length,
                                std::string_view source) const {
  const Template& slots = second ? pair_ : single_;
  Require(HasEachTextOnce(slots, second.has_value()),
          "{}: the tokenizer takes no pair of texts, as its post_processor has no \"pair\" with "
          "each text exactly once",
          source);
  const int64_t added = std::ranges::count(slots, SlotKind::kToken, &Slot::kind);
  Require(max_length > added,
          "{}: a maximum length of {} leaves no room for text, as the tokenizer adds {} tokens",
          source, max_length, added);
  std::span<const int32_t> other = second.value_or(std::span<const int32_t>());
  ModelInput input;
  input.truncated = TruncateLongestFirst(first, other, max_length - added);
  input.ids.reserve(added + first.size() + other.size());
  input.types.reserve(input.ids.capacity());
  for (const Slot& slot : slots) {
    std::span<const int32_t> ids(&slot.id, 1);
    if (slot.kind != SlotKind::kToken) ids = slot.kind == SlotKind::kFirstText ? first : other;
    input.ids.insert(input.ids.end(), ids.begin(), ids.end());
    input.types.resize(input.ids.size(), slot.type);
  }
  return input;
}

}  // namespace singa::data::tokenization
