# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/units_test

$(O)/tests/units_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/units_test: $(call objects,tests/unit/units/*.cpp) $(O)/obj/libcommon.a
	$(link)
