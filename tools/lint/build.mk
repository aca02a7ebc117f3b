# SPDX-License-Identifier: MIT
#
#   make lint                       sets up, and runs every linter
#   make lint-tidy [ONLY=PATH...]   one of them, here over some files or directories
#
# They are lint-format, lint-tidy, lint-shell, lint-python and, from kmod/build.mk, lint-kmod.

ONLY ?= .ci include libgpurt tools tests
LINTERS := $(addprefix lint-,format shell python tidy)

KERNEL_STYLE := include/uapi/% include/gpurt/kjob.h include/gpurt/policy% tests/kselftest/%

# $(call lint_files,PATTERN...): the files that match, except those in the kernel's style.
lint_files = $(filter-out $(KERNEL_STYLE),$(filter $(1),$(LINT_FILES)))
LINT_FILES = $(sort $(shell find $(ONLY) -name __pycache__ -prune -o -type f -print))

# $(call scripts,INTERPRETER): the files whose first line names it.
scripts = $(shell awk '/^$(HASH)!.*$(1)/ { print FILENAME } { nextfile }' $(LINT_FILES) </dev/null)
HASH := \#

.PHONY: lint $(LINTERS)
lint:
	$(Q)$(SETUP) lint
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --keep-going --output-sync $(LINTERS) lint-kmod

lint-format:
	$(Q)echo $(call lint_files,%.cpp %.h %.cu %.cuh) | xargs -r clang-format --dry-run --Werror

lint-shell:
	$(Q)echo $(call scripts,sh$$) | xargs -r shellcheck

# One file at a time, since files in different directories have the same names.
PYTHON_FILES = $(filter-out tests/%,$(sort $(call lint_files,%.py) $(call scripts,python)))
lint-python:
	$(Q)for file in $(PYTHON_FILES); do \
		MYPYPATH=$${file%/*}:$(subst $() ,:,$(sort $(dir $(PYTHON_FILES)))) \
		$(PYTHON) -m mypy --strict --no-error-summary --cache-dir $(O)/mypy $$file || status=1; \
	done; exit $${status:-0}

# Earlier releases spend most of their time in the system's headers.
CLANG_TIDY ?= clang-tidy-22
TIDY_SOURCES = $(call lint_files,%.cpp)
lint-tidy:
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) --silent generated
	$(Q)$(MAKE) --dry-run --always-make --output-sync=none V=1 UNITY=0 \
		$(call objects,$(TIDY_SOURCES)) | $(PYTHON) tools/lint/tidy.py $(CLANG_TIDY) $(O) $(TIDY_SOURCES)
