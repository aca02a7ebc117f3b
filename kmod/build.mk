# SPDX-License-Identifier: MIT
#
#   make module [KDIR=HEADERS] [MODULE_DIR=DIR]   builds DIR/gpurt.ko
#   make module POLICY=FILE.c...                  and beside it FILE.ko, a policy
#   make module CLIENT=FILE.c...                  likewise, a module that submits GPU jobs
#   make lint-kmod                                checkpatch, sparse and W=1
#
# It works without the top Makefile, for tools/vm/run and among the installed sources.

KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_DIR ?= $(O)/kmod/$(shell uname -r)

MODULE_SOURCES := kmod/Kbuild $(wildcard include/uapi/*.h) include/gpurt/kjob.h \
	include/gpurt/policy.h $(addprefix include/gpurt/policy/,env.h module.h types.h) \
	$(wildcard $(addprefix kmod/,core/*.[ch] policy/*.[ch] linux/*.[ch]))

# Before 6.13 Kbuild writes beside a module's sources, so it is given a tree of links to them.
# BTF would need pahole and the kernel's own vmlinux.
$(MODULE_DIR)/gpurt.ko: $(MODULE_SOURCES) $(wildcard $(KDIR)/Module.symvers)
	$(call step,KMOD)
	$(Q)mkdir -p $(@D) && find $(@D) -type l -delete
	$(Q)for file in $(MODULE_SOURCES); do \
		mkdir -p $(@D)/$${file%/*} && ln -s '$(CURDIR)'/$$file $(@D)/$$file || exit; done
	$(Q)$(MAKE) $(if $(V),,-s) -C $(KDIR) M=$(abspath $(@D))/kmod \
		CONFIG_DEBUG_INFO_BTF_MODULES= $(KBUILD_FLAGS) modules
	$(Q)cp $(@D)/kmod/gpurt.ko $@

# Modules from outside the tree, all in one run of Kbuild, which knows what has changed.
EXTRA_SOURCES = $(strip $(POLICY) $(CLIENT))
EXTRA_NAMES = $(basename $(notdir $(EXTRA_SOURCES)))
EXTRA_DIR = $(abspath $(MODULE_DIR))/extra

extra-modules: $(MODULE_DIR)/gpurt.ko $(EXTRA_SOURCES)
	$(call step,KMOD)
	$(Q)mkdir -p $(EXTRA_DIR) && for file in $(EXTRA_SOURCES); do \
		cmp -s $$file $(EXTRA_DIR)/$${file##*/} || cp $$file $(EXTRA_DIR) || exit; done
	$(Q)printf '%s\n' 'obj-m := $(EXTRA_NAMES:=.o)' 'ccflags-y := -I$$(src)/../include' \
		>$(EXTRA_DIR)/Kbuild
	$(Q)$(MAKE) $(if $(V),,-s) -C $(KDIR) M=$(EXTRA_DIR) CONFIG_DEBUG_INFO_BTF_MODULES= \
		KBUILD_EXTRA_SYMBOLS=$(abspath $(MODULE_DIR))/kmod/Module.symvers $(KBUILD_FLAGS) modules
	$(Q)cp $(EXTRA_NAMES:%=$(EXTRA_DIR)/%.ko) $(MODULE_DIR)

# Variables such as O and CC mean something else to the kernel's makefiles.
$(MODULE_DIR)/gpurt.ko extra-modules: MAKEOVERRIDES :=

.PHONY: module extra-modules no-module lint-kmod lint-checkpatch lint-sparse
lint-kmod: lint-checkpatch lint-sparse
module: $(MODULE_DIR)/gpurt.ko $(if $(EXTRA_SOURCES),extra-modules)

no-module:
	@echo 'Not building gpurt.ko: no kernel headers at $(KDIR). gpurtd needs none.'

PRODUCTS += $(if $(wildcard $(KDIR)/Makefile),module,no-module)

CHECKPATCH = "$$(O='$(O)' tools/vm/run --print source)/checkpatch.pl" \
	--no-tree --strict --terse --show-types --no-summary --file
EXAMPLE_POLICY := tools/examples/policy/llf.c
EXAMPLE_CLIENT := tools/examples/aes/gpurt_aes.c
TRACE_HEADER := kmod/linux/gpurt_trace.h

# The kernel's customary layout of trace events breaks two of its own rules. The tests run in user
# space, with libc's and libdrm's names, and macros that define their cases.
lint-checkpatch:
	$(Q)$(CHECKPATCH) $(filter-out $(TRACE_HEADER),$(filter %.c %.h,$(MODULE_SOURCES))) \
		$(EXAMPLE_POLICY) $(EXAMPLE_CLIENT)
	$(Q)$(CHECKPATCH) --ignore STRCPY,CAMELCASE,EMBEDDED_FUNCTION_NAME,COMPLEX_MACRO,MACRO_ARG_REUSE \
		$(wildcard tests/kselftest/*.[ch] tests/kselftest/*/*.[ch])
	$(Q)$(CHECKPATCH) --ignore PARENTHESIS_ALIGNMENT,OPEN_ENDED_LINE $(TRACE_HEADER)

lint-sparse:
	$(Q)rm -rf $(O)/kmod/lint
	$(Q)headers=$$(O='$(O)' tools/vm/run --print headers) && \
		$(MAKE) --no-print-directory module KDIR=$$headers MODULE_DIR=$(O)/kmod/lint \
		POLICY=$(EXAMPLE_POLICY) CLIENT=$(EXAMPLE_CLIENT) \
		KBUILD_FLAGS='W=1 C=1 KCFLAGS=-Werror CF=-Wsparse-error'
