// SPDX-License-Identifier: MIT
#include "common/replace.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace gpurt {
namespace {

namespace fs = std::filesystem;

std::string rest_of(std::ifstream file) {
  return {std::istreambuf_iterator(file), {}};
}

class ReplaceFile : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory_.data()), nullptr); }
  void TearDown() override { fs::remove_all(directory_); }

  std::string path() const { return directory_ + "/file"; }
  ptrdiff_t entries() const { return std::distance(fs::directory_iterator(directory_), {}); }

 private:
  std::string directory_ = testing::TempDir() + "replace-XXXXXX";
};

TEST_F(ReplaceFile, LeavesAnEarlierReaderTheOldContents) {
  ASSERT_TRUE(replace_file(path(), "old and long"));
  std::ifstream earlier(path());
  ASSERT_TRUE(replace_file(path(), "new", {.durable = true}));
  EXPECT_EQ(rest_of(std::move(earlier)), "old and long");
  EXPECT_EQ(rest_of(std::ifstream(path())), "new");
  EXPECT_EQ(entries(), 1);
}

TEST_F(ReplaceFile, IsPrivateUnlessGivenAMode) {
  ASSERT_TRUE(replace_file(path(), ""));
  EXPECT_EQ(fs::status(path()).permissions(), fs::perms(0600));
  ASSERT_TRUE(replace_file(path(), "", {.mode = 0666}));
  EXPECT_EQ(fs::status(path()).permissions(), fs::perms(0666));
}

TEST_F(ReplaceFile, TellsWhyItFailedAndLeavesNoDraft) {
  EXPECT_FALSE(replace_file(path() + "/below", "text"));
  EXPECT_EQ(errno, ENOENT);
  fs::create_directory(path());
  EXPECT_FALSE(replace_file(path(), "text"));
  EXPECT_EQ(errno, EISDIR);
  EXPECT_EQ(entries(), 1);
}

}  // namespace
}  // namespace gpurt
