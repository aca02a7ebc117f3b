# SPDX-License-Identifier: MIT
# Whatever links libexec.a also needs libptx.a.

EXEC_OBJECTS := $(call unit,libgpurt/drivers/cpu/exec) $(call objects,libgpurt/drivers/cpu/exec/isa/*.cpp)
EXEC_HEADERS := $(wildcard libgpurt/drivers/cpu/exec/*.h libgpurt/drivers/cpu/exec/isa/*.h \
	libgpurt/ptx/*.h)

# A register is read as whatever type an instruction names. Each operation must round once, as
# written, and nothing reads errno or the exception flags, which would keep loops from vectorising.
EXEC_FLAGS := -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math

# A race between the threads of a kernel is the program's own affair.
ifeq ($(SANITIZE),thread)
EXEC_RACY := $(call objects,libgpurt/drivers/cpu/exec/isa/*.cpp)
$(EXEC_RACY): private CXXFLAGS += -fno-sanitize=thread
endif

# GCC finds this through -iquote; other tools read the header itself.
EXEC_PRECOMPILED := drivers/cpu/exec/precompiled.h
$(O)/obj/pch/$(EXEC_PRECOMPILED).gch: $(EXEC_HEADERS)
	$(call step,PCH)
	$(Q)$(CXX) -std=c++20 $(COMMON_FLAGS) $(EXEC_FLAGS) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ \
		-x c++-header libgpurt/$(EXEC_PRECOMPILED)

$(EXEC_OBJECTS): $(O)/obj/pch/$(EXEC_PRECOMPILED).gch
$(EXEC_OBJECTS): FLAGS := $(EXEC_FLAGS) -iquote $(O)/obj/pch -include $(EXEC_PRECOMPILED)

# Lowering is done once per module, and builds faster this way.
$(call objects,libgpurt/drivers/cpu/exec/isa/lowering.cpp): private CXXFLAGS += -O1

$(O)/obj/libexec.a: $(EXEC_OBJECTS)
	$(archive)
