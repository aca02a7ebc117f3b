# SPDX-License-Identifier: MIT
#
# Each part has a build.mk, which adds to these lists:
#   PRODUCTS       what `make` builds
#   TEST_PROGRAMS  what `make check` builds besides
# Everything is written under $(O).

O ?= build
MAKEFLAGS += --no-builtin-rules
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

VERSION := 0.1.0

# An installed toolkit, or what `make setup` has fetched. NVML_INCLUDE is empty without nvml.h.
locate = $(shell O='$(O)' CUDA_HOME='$(CUDA_HOME)' tools/setup/locate $(1))
CUDA_HOME := $(call locate,cuda)
CUDA_INCLUDE ?= $(patsubst %/cuda.h,%,$(firstword \
	$(wildcard $(CUDA_HOME)/include/cuda.h $(CUDA_HOME)/targets/*/include/cuda.h)))
NVCC ?= $(CUDA_HOME)/bin/nvcc
NVML_INCLUDE := $(call locate,nvml)
# Naming the compiler's own directory would break its #include_next.
CUDA_FLAGS = $(addprefix -isystem ,$(filter-out /usr/include,$(CUDA_INCLUDE) $(NVML_INCLUDE)))

PYTHON ?= /usr/bin/python3

CFLAGS ?= -O2 -g1
CXXFLAGS ?= -O2 -g1
# A warning of some newer compiler must not stop a user, so only WERROR=1 makes it an error.
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
COMMON_FLAGS = $(WARNINGS) -fPIC -fvisibility=hidden -pthread -Iinclude -Ikmod -Ilibgpurt -I$(O)/gen \
	$(CUDA_FLAGS) -DGPURT_VERSION='"$(VERSION)"'

# $(call objects,PATTERN...): the objects of the sources that match.
objects = $(patsubst %,$(O)/obj/%.o,$(wildcard $(1)))

# One line per step; V=1 shows the commands.
Q := $(if $(V),,@)
step = @mkdir -p $(@D) && printf '  %-5s %s\n' '$(1)' '$(patsubst $(O)/%,%,$@)'

# Recipes for a build.mk. Set LIBS for the target, and FLAGS for its objects.
define link
$(call step,LD)
$(Q)$(CXX) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS)
endef

define archive
$(call step,AR)
$(Q)rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)
endef

# Our libraries live in other people's processes, whose C++ runtime may be older than ours. What
# they do not use of ours is dropped, since it would ask for a newer glibc.
SHARED = -shared -Wl,-soname,$(@F) -Wl,-z,defs -Wl,-z,nodelete -Wl,-Bsymbolic \
	-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,--gc-sections

$(O)/obj/%.c.o: %.c
	$(call step,CC)
	$(Q)$(CC) -std=gnu11 $(COMMON_FLAGS) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(O)/obj/%.cpp.o: %.cpp
	$(call step,CXX)
	$(Q)$(CXX) -std=c++20 $(COMMON_FLAGS) $(FLAGS) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -c -o $@ $<

include $(sort $(shell find kmod libgpurt tools tests -name build.mk))
-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)

.PHONY: all test-programs clean
all: $(PRODUCTS)
test-programs: all $(TEST_PROGRAMS)

clean:
	rm -rf $(O)
