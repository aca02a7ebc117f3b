# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/ptx_test

# The time goes into the libraries under test, and GoogleTest's macros are slow to optimise.
$(O)/obj/tests/unit/ptx/%.o: override CXXFLAGS += -O0

$(O)/tests/ptx_test: private LIBS = -lzstd -llz4 -lgtest_main -lgtest
$(O)/tests/ptx_test: $(call unit,tests/unit/ptx) $(O)/obj/libexec.a $(O)/obj/libptx.a
	$(link)
