# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/core_test
CORE_TESTS := $(call unit,tests/unit/core,rig.cpp)

$(O)/tests/core_test: private LIBS = -lrapidcheck -lgtest_main -lgtest
$(O)/tests/core_test: $(CORE_TESTS) $(call objects,tests/unit/core/rig.cpp) $(O)/obj/libcore.a
	$(link)

# The time goes into the rig and the core, and GoogleTest's macros are slow to optimise.
$(CORE_TESTS): override CXXFLAGS += -O0
