#pragma once

#include <gtest/gtest.h>

#include "support/command.h"

namespace singa::test {

/// What a shell is offered for the last of the words.
inline Strings Offers(Strings words) {
  words.insert(words.begin(), "__complete");
  const Outcome outcome = Command(words, {}).Finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Strings offers = Split(outcome.out);
  for (std::string& offer : offers) offer.resize(offer.find('\t'));
  return offers;
}

}  // namespace singa::test
