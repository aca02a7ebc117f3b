# SPDX-License-Identifier: MIT
# The same load twice: as plain nvcc links it, and with the shared runtime that the CPU device needs.
TEST_PROGRAMS += $(O)/bench/load $(O)/bench/load-static

$(O)/bench/load: CUDART := shared
$(O)/bench/load-static: CUDART := static
$(O)/bench/load $(O)/bench/load-static: $(O)/obj/tools/bench/load.cu.o
	$(call step,LD)
	$(Q)$(NVCC_LINK) -cudart $(CUDART) -o $@ $<

# gpurt bench. As with the rest of the command, optimising would only slow the build.
BENCH_OBJECTS := $(call unit,tools/bench,command.cpp)
BENCH_COMMAND := $(call objects,tools/bench/command.cpp)
$(BENCH_OBJECTS) $(BENCH_COMMAND): FLAGS += -Itools
$(BENCH_OBJECTS) $(BENCH_COMMAND): override CXXFLAGS += -O0
$(O)/bin/gpurt: $(BENCH_OBJECTS) $(BENCH_COMMAND) | $(O)/share/gpurt/torch_load.py

$(O)/obj/libbench.a: $(BENCH_OBJECTS)
	$(archive)

PRODUCTS += $(O)/share/gpurt/torch_load.py
$(O)/share/gpurt/torch_load.py: tools/bench/torch_load.py
	$(call step,CP)
	$(Q)cp $< $@
