# SPDX-License-Identifier: MIT
ifdef CUDA_13
TEST_PROGRAMS += $(O)/tests/serve_test

SERVE_TEST_OBJECTS := $(call objects,tests/unit/serve/*.cpp tools/serve/window.cpp tools/serve/driver.cpp)
$(SERVE_TEST_OBJECTS): FLAGS += -Itools
$(SERVE_TEST_OBJECTS): | $(O)/gen/wire/messages.h

$(O)/tests/serve_test: private LIBS = -lgtest_main -lgtest -ldl
$(O)/tests/serve_test: $(SERVE_TEST_OBJECTS) \
		$(addprefix $(O)/obj/,libwire.a libdrivers.a libarbiter.a libcommon.a)
	$(link)
endif
