# SPDX-License-Identifier: MIT
# gpurt apply and gpurt guard.
CONFIG_OBJECTS := $(call unit,tools/config)
$(CONFIG_OBJECTS): FLAGS += -Itools
$(CONFIG_OBJECTS): override CXXFLAGS += -O0

$(O)/bin/gpurt: $(CONFIG_OBJECTS) $(O)/obj/libcore.a
