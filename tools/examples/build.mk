# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/bin/gpurt-load $(O)/examples/holder $(O)/examples/demo

# Linked against any libcuda.so.1, with no run path, it takes whichever the loader finds.
$(O)/bin/gpurt-load: private LIBS = $(O)/lib/libcuda.so.1
$(O)/bin/gpurt-load: $(call unit,tools/examples/load) | $(O)/lib/libcuda.so.1
	$(link)

$(O)/examples/holder: private LIBS = $(O)/lib/libcuda.so.1
$(O)/examples/holder: $(O)/obj/tools/examples/holder.cpp.o $(O)/obj/libcommon.a | $(O)/lib/libcuda.so.1
	$(link)

$(O)/obj/tools/examples/demo.cpp.o: FLAGS += -Itools
$(O)/examples/demo: $(O)/obj/tools/examples/demo.cpp.o \
		$(addprefix $(O)/obj/,libcommand.a libarbiter.a libdrivers.a libcommon.a)
	$(link)

DEMO_PARTS := $(addprefix $(O)/,lib/cpu/libgpurt-cpu.so lib/libcuda.so.1 bin/gpurt bin/gpurtd \
	bin/gpurt-load examples/demo)
DEMO_IN_VM := $(filter-out 0,$(VM))

# A second make does the building, so that it sees what the set-up has installed.
.PHONY: demo
demo:
	$(Q)O=$(O) tools/setup/run demo $(if $(DEMO_IN_VM),vm)
	$(Q)$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) $(DEMO_PARTS)
	@echo
	$(Q)$(if $(DEMO_IN_VM),O=$(O) tools/vm/run -- env -u GPURT_SOCKET -u GPURT_DRIVER) $(O)/examples/demo
