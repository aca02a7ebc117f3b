# SPDX-License-Identifier: MIT
# gpurt cdi and gpurt slurm.
CLUSTER_OBJECTS := $(call unit,tools/cluster)
$(CLUSTER_OBJECTS): FLAGS += -Itools
$(CLUSTER_OBJECTS): override CXXFLAGS += -O0
$(O)/bin/gpurt: $(CLUSTER_OBJECTS)

SLURM_HOOKS := $(addprefix $(O)/libexec/slurm/,prolog epilog task-prolog)
PRODUCTS += $(SLURM_HOOKS)
INSTALL_EXAMPLES += tools/cluster/slurm.conf tools/cluster/gres.conf

$(SLURM_HOOKS): tools/cluster/slurm-hook
	$(call step,CP)
	$(Q)install -m 755 $< $@
