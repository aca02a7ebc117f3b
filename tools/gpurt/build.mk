# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/bin/gpurt

# The command spends its time in system calls, and optimising CLI11 and JSON triples the build.
$(O)/obj/tools/gpurt/%.o: override CXXFLAGS += -O0

COMMAND_LINE := $(call objects,tools/gpurt/main.cpp tools/gpurt/commands.cpp)
$(O)/obj/libcommand.a: $(filter-out $(COMMAND_LINE),$(call objects,tools/gpurt/*.cpp kmod/core/values.c))
	$(archive)

# Other directories add their subcommands as further objects, and libraries with `LIBS +=`.
$(O)/bin/gpurt: $(COMMAND_LINE) \
		$(addprefix $(O)/obj/,libcommand.a libarbiter.a libdrivers.a libcommon.a)
	$(link)

# run.cpp says why the CPU device's runtime needs a second name. It is built only for CUDA 13.
ifneq ($(filter %/libcudart.so.13,$(PRODUCTS)),)
PRODUCTS += $(O)/lib/cpu/libgpurt-cudart.so
endif
$(O)/lib/cpu/libgpurt-cudart.so: | $(O)/lib/cpu/libcudart.so.13
	$(call step,LN)
	$(Q)ln -sf libcudart.so.13 $@
