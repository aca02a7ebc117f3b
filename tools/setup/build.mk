# SPDX-License-Identifier: MIT
#
#   make setup [PROFILES='vm check lint']   installs what is missing; by default for `make`
#   make check [PYTEST_FLAGS='-k NAME']     sets up, builds and runs the tests
#   make check-gpu                          the same for those that need a real GPU

PROFILES ?= demo nvml
SETUP = O='$(O)' PYTHON='$(PYTHON)' tools/setup/run

# For a second make, which sees what the set-up has installed.
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

ifneq ($(filter all test-programs,$(or $(MAKECMDGOALS),all)),)
MISSING := $(shell CUDA_HOME='$(CUDA_HOME)' CPPFLAGS='$(CPPFLAGS)' $(SETUP) --dry-run demo)
ifneq ($(MISSING),)
$(error Missing: $(MISSING). Run `make setup`)
endif
endif

# In a toolkit made of wheels, -lcuda finds our library.
$(filter $(O)/tests/cuda/%,$(TEST_PROGRAMS)): | $(O)/lib/libcuda.so.1

.PHONY: setup check check-gpu
setup:
	$(Q)$(SETUP) $(PROFILES)

# Guests boot one after another in one worker, and the other tests share both.
WORKERS := -n 2 --dist loadgroup
check: private SELECTION := $(WORKERS)
check-gpu: private SELECTION := -m gpu
check check-gpu:
	$(Q)$(SETUP) check
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) test-programs
	$(Q)O='$(O)' $(PYTHON) -m pytest tests $(SELECTION) $(PYTEST_FLAGS)
