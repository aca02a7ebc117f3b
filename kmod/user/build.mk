# SPDX-License-Identifier: MIT
# The core and the policies for hosts outside the kernel.
CORE_OBJECTS := $(call objects,kmod/core/*.c kmod/policy/*.c)
$(CORE_OBJECTS): FLAGS := -fno-strict-aliasing -Wno-unused-parameter
$(O)/obj/libcore.a: $(CORE_OBJECTS)
	$(archive)
