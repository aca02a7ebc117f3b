# SPDX-License-Identifier: MIT
#
# Tests of gpurt.ko, for a guest: tools/vm/run -- build/tests/kselftest/NAME_test
#
#   make debug-kernel   builds and keeps a kernel with lockdep, KASAN, kmemleak and fault injection
#   make check-debug    runs on it these tests, a sweep of failing allocations and the full stress

KSELFTESTS := $(patsubst %.c,$(O)/%,$(wildcard tests/kselftest/*_test.c))
KSELFTEST_STRESS := $(O)/tests/kselftest/stress/stress
KSELFTEST_FAIL_NTH := $(O)/tests/kselftest/debug/fail_nth
KSELFTEST_OBJECTS := $(call objects,$(addprefix tests/kselftest/,*.c stress/*.c debug/*.c))
TEST_PROGRAMS += $(KSELFTESTS) $(KSELFTEST_STRESS)

.PHONY: kselftests debug-kernel check-debug
kselftests: $(KSELFTESTS) $(KSELFTEST_STRESS)

debug-kernel:
	$(Q)$(SETUP) debug
	$(Q)O='$(O)' tools/vm/run --kernel debug --print headers

check-debug: debug-kernel
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) kselftests $(KSELFTEST_FAIL_NTH)
	$(Q)O='$(O)' $(PYTHON) -m pytest -s tests/kselftest/debug/check.py $(PYTEST_FLAGS)

$(O)/gen/kselftest/kselftest_harness.h:
	$(call step,FETCH)
	$(Q)source=$$(O='$(O)' tools/vm/run --print source) && cp $$source/kselftest*.h $(@D)

$(KSELFTEST_OBJECTS): $(O)/gen/kselftest/kselftest_harness.h
$(KSELFTEST_OBJECTS): CFLAGS := -O0 -g1
$(KSELFTEST_OBJECTS): FLAGS := -D_GNU_SOURCE -isystem $(O)/gen/kselftest \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers

$(O)/obj/tests/kselftest/vgem.c.o: FLAGS += $(shell pkg-config --cflags libdrm)
$(O)/tests/kselftest/fence_test: private LIBS = -ldrm
$(O)/tests/kselftest/fence_test: $(O)/obj/tests/kselftest/vgem.c.o

$(KSELFTESTS) $(KSELFTEST_FAIL_NTH): $(O)/%: $(O)/obj/%.c.o $(O)/obj/tests/kselftest/common.c.o
	$(link)

$(KSELFTEST_STRESS): $(call objects,tests/kselftest/stress/*.c tests/kselftest/common.c)
	$(link)
