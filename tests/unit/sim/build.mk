# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/sim_test

# The time goes into the library under test, and GoogleTest's macros are slow to optimise.
$(O)/obj/tests/unit/sim/%.o: override CXXFLAGS += -O0
$(O)/obj/tests/unit/sim/%.o: FLAGS += -Itools

$(O)/tests/sim_test: private LIBS = $(SIM_LIBS) -lgtest_main -lgtest
$(O)/tests/sim_test: $(call unit,tests/unit/sim) \
		$(addprefix $(O)/obj/,libsim.a libplugin.a libreport.a libcommand.a libarbiter.a) \
		$(addprefix $(O)/obj/,libcore.a libcommon.a)
	$(link)
