# SPDX-License-Identifier: MIT
# The simulator and the analysis, and under command/ the subcommands that use them.
SIM_OBJECTS := $(call unit,tools/sim,platform.cpp) $(call objects,tools/sim/platform.cpp)
SIM_COMMAND_OBJECTS := $(call unit,tools/sim/command)
$(SIM_OBJECTS) $(SIM_COMMAND_OBJECTS): FLAGS += -Itools
# These only print, and optimising JSON triples the build.
$(SIM_COMMAND_OBJECTS): override CXXFLAGS += -O0

$(O)/obj/libsim.a: $(SIM_OBJECTS)
	$(archive)

# Static, so that the command runs on a machine without libcsv.
SIM_LIBS := -l:libcsv.a

$(O)/bin/gpurt: private LIBS += $(SIM_LIBS)
$(O)/bin/gpurt: $(SIM_COMMAND_OBJECTS) $(SIM_OBJECTS) $(O)/obj/libcore.a
