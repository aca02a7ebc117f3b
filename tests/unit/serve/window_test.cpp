// SPDX-License-Identifier: MIT
#include "serve/window.h"

#include <gtest/gtest.h>
#include <linux/futex.h>

#include "serve/driver.h"

namespace gpurt::serve {
namespace {

using wire::kGranuleBytes;

class Loans : public testing::Test {
 protected:
  char& first_byte(size_t offset) { return bytes_.get()[offset]; }
  auto& borrower(size_t offset) { return window_.shared().borrowers[offset / kGranuleBytes]; }
  void abandon(unsigned slot) {
    window_.shared().slots[slot].client = FUTEX_OWNER_DIED;
    window_.clear_abandoned_slots();
  }

  Window window_{wire::kMinWindowBytes};

 private:
  Mapping<char> bytes_ = map_shared(window_.fd(), wire::kMinWindowBytes);
};

TEST_F(Loans, ComeBackAsZeros) {
  Window::Loan loan = window_.lend(0, 1);
  const size_t offset = loan->offset;
  first_byte(offset) = 'x';
  loan.reset();
  EXPECT_EQ(window_.lend(1, 1)->offset, offset);
  EXPECT_EQ(first_byte(offset), 0);
}

TEST_F(Loans, AreNotMadeTwiceWhenAGuestClearsTheBorrower) {
  const Window::Loan loan = window_.lend(0, 1);
  borrower(loan->offset) = 0;
  EXPECT_NE(window_.lend(0, 1)->offset, loan->offset);
}

TEST_F(Loans, KeepTheirPagesWhenAGuestBlamesADeadSlot) {
  const Window::Loan loan = window_.lend(0, 1);
  first_byte(loan->offset) = 'x';
  borrower(loan->offset) = 2;
  abandon(1);
  EXPECT_EQ(first_byte(loan->offset), 'x');
}

TEST_F(Loans, OfAnEarlierServerEndWithTheirSlot) {
  const size_t offset = window_.lend(0, 1)->offset;
  borrower(offset) = 2;
  EXPECT_NE(window_.lend(0, 1)->offset, offset);
  abandon(1);
  EXPECT_EQ(window_.lend(0, 1)->offset, offset);
}

TEST_F(Loans, AreRefusedBeyondTheWindow) {
  EXPECT_THROW(window_.lend(0, wire::kMinWindowBytes), Failure);
  EXPECT_THROW(window_.lend(0, SIZE_MAX), Failure);
}

}  // namespace
}  // namespace gpurt::serve
