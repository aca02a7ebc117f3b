# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/libexec/gpurt-executor
INSTALL_EXAMPLES += $(wildcard tools/examples/aes/*)

$(O)/libexec/gpurt-executor: private LIBS = $(O)/lib/libcuda.so.1
$(O)/libexec/gpurt-executor: $(call objects,tools/executor/main.cpp tools/executor/runner.cpp) \
		$(addprefix $(O)/obj/,libarbiter.a libcommon.a) | $(O)/lib/libcuda.so.1
	$(link)

$(O)/obj/tools/executor/command.cpp.o: FLAGS += -Itools
$(O)/obj/tools/executor/command.cpp.o: override CXXFLAGS += -O0
$(O)/bin/gpurt: $(O)/obj/tools/executor/command.cpp.o
