# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/submit_test

$(O)/tests/submit_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/submit_test: $(call objects,tests/unit/submit/*.cpp)
	$(link)
