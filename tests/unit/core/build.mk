# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/core_test

$(O)/tests/core_test: private LIBS = -lrapidcheck -lgtest_main -lgtest
$(O)/tests/core_test: $(call objects,tests/unit/core/*.cpp) $(O)/obj/libcore.a
	$(link)
