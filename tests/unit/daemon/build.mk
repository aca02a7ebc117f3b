# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/daemon_test

# These tests wait for the daemon, and GoogleTest's macros are slow to optimise.
$(O)/obj/tests/unit/daemon/%.o: override CXXFLAGS += -O0

$(O)/tests/daemon_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/daemon_test: $(call unit,tests/unit/daemon) \
		$(O)/obj/libarbiter.a \
		| $(O)/bin/gpurtd $(O)/examples/llf.so $(O)/tests/rogue.so
	$(link)
