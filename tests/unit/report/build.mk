# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/report_test

# GoogleTest's macros are slow to optimise.
$(O)/obj/tests/unit/report/%.o: override CXXFLAGS += -O0
$(O)/obj/tests/unit/report/%.o: FLAGS += -Itools

$(O)/tests/report_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/report_test: $(call objects,tests/unit/report/*.cpp) \
		$(addprefix $(O)/obj/,libreport.a libcommand.a libarbiter.a libcommon.a)
	$(link)
