# SPDX-License-Identifier: MIT
#
# Tests of gpurt.ko, for a guest: tools/vm/run -- build/tests/kselftest/NAME_test

KSELFTESTS := $(patsubst %.c,$(O)/%,$(wildcard tests/kselftest/*_test.c))
KSELFTEST_OBJECTS := $(call objects,tests/kselftest/*.c)
TEST_PROGRAMS += $(KSELFTESTS)

.PHONY: kselftests
kselftests: $(KSELFTESTS)

$(O)/gen/kselftest/kselftest_harness.h:
	$(call step,FETCH)
	$(Q)source=$$(O='$(O)' tools/vm/run --print source) && cp $$source/kselftest*.h $(@D)

$(KSELFTEST_OBJECTS): $(O)/gen/kselftest/kselftest_harness.h
$(KSELFTEST_OBJECTS): CFLAGS := -O0 -g1
$(KSELFTEST_OBJECTS): FLAGS := -D_GNU_SOURCE -isystem $(O)/gen/kselftest \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers

$(KSELFTESTS): $(O)/%: $(O)/obj/%.c.o $(O)/obj/tests/kselftest/common.c.o
	$(link)
