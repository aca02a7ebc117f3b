# SPDX-License-Identifier: MIT
#
#   make install [PREFIX=DIR] [DESTDIR=DIR]   and make uninstall; tree.py has the layout
#   make deb                                  $(O)/gpurt_*.deb and $(O)/gpurt-dkms_*.deb
#   make check-packages                       installs those in guests, with DKMS and systemd
#
# Every file among PRODUCTS is installed, but for the module. Add examples to INSTALL_EXAMPLES.

PREFIX ?= /usr/local
INSTALL_EXAMPLES += $(wildcard tools/examples/*.toml tools/examples/policy/* tools/examples/tasks/*)

MANUALS := $(addprefix $(O)/man/,man1/gpurt.1 man5/gpurt.toml.5 man7/gpurt-kjob.7 \
	man7/gpurt-serve.7 man7/gpurt-shm.7 man7/gpurt-swap.7 man8/gpurtd.8)
PRODUCTS += $(MANUALS)

$(O)/man/man1/gpurt.1: Documentation/command.md $(O)/bin/gpurt
$(O)/man/man5/gpurt.toml.5: Documentation/configuration.md
$(O)/man/man7/gpurt-kjob.7: Documentation/kernel-clients.md
$(O)/man/man7/gpurt-serve.7: Documentation/serve.md
$(O)/man/man7/gpurt-shm.7: Documentation/shared-memory.md
$(O)/man/man7/gpurt-swap.7: Documentation/swapping.md
$(O)/man/man8/gpurtd.8: Documentation/daemon.md
$(MANUALS): tools/packaging/manual.py
	$(call step,MAN)
	$(Q)$(PYTHON) -B tools/packaging/manual.py $(@F) $(VERSION) $(O)/bin/gpurt >$@

# The links without a version are made along with their libraries.
INSTALL_PRODUCTS = $(filter $(O)/%,$(PRODUCTS)) $(patsubst %.1,%,$(filter $(O)/lib/%.so.1,$(PRODUCTS)))
INSTALL_CONTENTS = --version $(VERSION) --build $(O) --products $(INSTALL_PRODUCTS) \
	--module $(MODULE_SOURCES) kmod/build.mk --examples $(INSTALL_EXAMPLES)

.PHONY: install uninstall deb install-built deb-built check-packages

# A second make does the building, so that it sees what the set-up has installed.
install deb:
	$(Q)$(SETUP) $(if $(filter deb,$@),deb,demo)
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) $@-built

# The paths travel in the environment, where they need no quoting.
install-built uninstall: export GPURT_PREFIX := $(PREFIX)
install-built uninstall: export GPURT_DESTDIR := $(DESTDIR)
INSTALL_WHERE := --prefix="$$GPURT_PREFIX" --destdir="$$GPURT_DESTDIR"

install-built: all
	$(Q)$(PYTHON) -B tools/packaging/install.py $(INSTALL_WHERE) install $(INSTALL_CONTENTS)

uninstall:
	$(Q)$(PYTHON) -B tools/packaging/install.py $(INSTALL_WHERE) uninstall

deb-built: all
	$(Q)$(PYTHON) -B tools/packaging/deb.py $(INSTALL_CONTENTS)

check-packages:
	$(Q)$(SETUP) check
	$(Q)$(MAKE) $(SUBMAKE_FLAGS) deb-built
	$(Q)O='$(O)' $(PYTHON) -m pytest tests/e2e/check_packages.py $(PYTEST_FLAGS)
