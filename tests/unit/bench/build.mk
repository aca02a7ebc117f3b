# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/bench_test

$(O)/obj/tests/unit/bench/%.o: FLAGS += -Itools
$(O)/obj/tests/unit/bench/%.o: override CXXFLAGS += -O0
$(O)/tests/bench_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/bench_test: $(call unit,tests/unit/bench) \
		$(addprefix $(O)/obj/,libbench.a libcommand.a libarbiter.a libcommon.a)
	$(link)
