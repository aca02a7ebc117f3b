# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/common_test

$(O)/tests/common_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/common_test: $(call objects,tests/unit/common/*.cpp) $(O)/obj/libcommon.a
	$(link)
