# SPDX-License-Identifier: MIT
# Whatever links libexec.a also needs libptx.a.

EXEC_OBJECTS := $(call objects,libgpurt/drivers/cpu/exec/*.cpp libgpurt/drivers/cpu/exec/isa/*.cpp)

# A register is read as whatever type an instruction names. Each operation must round once, as
# written, and nothing reads errno or the exception flags, which would keep loops from vectorising.
$(EXEC_OBJECTS): FLAGS += -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math

$(O)/obj/libexec.a: $(EXEC_OBJECTS)
	$(archive)
