# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/observe_test $(O)/tests/stand-in-list/libnvidia-ml.so.1

$(O)/obj/tests/unit/observe/%.o: FLAGS += -Itools
$(O)/obj/tests/unit/observe/%.o: override CXXFLAGS += -O0

$(O)/tests/observe_test: private LIBS = -lgtest_main -lgtest
$(O)/tests/observe_test: $(call objects,tests/unit/observe/*_test.cpp) \
		$(O)/obj/libobserve.a \
		$(addprefix $(O)/obj/,libcommand.a libarbiter.a libdrivers.a libcommon.a)
	$(link)

$(O)/tests/stand-in-list/libnvidia-ml.so.1: private LIBS = -shared -Wl,-soname,$(@F)
$(O)/tests/stand-in-list/libnvidia-ml.so.1: $(call objects,tests/unit/observe/stand_in_nvml.cpp)
	$(link)
