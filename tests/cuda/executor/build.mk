# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/cuda/executor_test

$(O)/obj/tests/cuda/executor/%.cpp.o: FLAGS += -Itools -DSOURCE_ROOT='"$(CURDIR)"'
$(O)/obj/tests/cuda/executor/%.cpp.o: override CXXFLAGS += -O0
$(O)/tests/cuda/executor_test: $(call objects,tests/cuda/executor/*.cpp tools/executor/runner.cpp)
	$(link_cuda_test)
