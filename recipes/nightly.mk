# Each night's edges to vectors, from the last good model. OUT/current moves only past the gate.
#   make -s -f nightly.mk EDGES=edges/ OUT=/srv/vectors MIN=mrr=0.3 [MAX_DROP=0.05] [KEEP=7]
# EDGES holds all the edges so far: a file that grows, or a directory that gains files.
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

keep := $(or $(KEEP),7)
ifneq ($(shell printf %s $(call quote,$(keep)) | grep -cE '^[1-9][0-9]{0,5}$$'),1)
$(error KEEP=$(KEEP): give a count from 1)
endif

# A run is named by what it is made of, so a rerun resumes it, and the same edges make no new one.
settings := $(partitioning) $(call quote_words,$(DIM) / $(EPOCHS) / $(WARM_EPOCHS) $(ORDER_FLAGS) $(TRAIN_FLAGS))
run := run-$(shell echo $(call quote,$(call fingerprint,$(EDGES) $(PARTITION_FLAGS)) $(settings)) | sha256sum | cut -c-12)
folder := $(OUT)/$(run)
current := $(notdir $(shell readlink $(OUT)/current))
split := valid

ifneq ($(current),$(run))
ifneq ($(current),)
init := $(OUT)/$(current)/model
# A warm model keeps its width, whatever the default is for tonight's graph.
current_dim = $(shell $(gemb) info $(init) --json --quiet | grep -oE '"dim": [0-9]+' | head -n 1 | tr -dc 0-9)
planned_dim := $(call option,dim,$(or $(DIM),$(if $(step),$(current_dim))))
epochs := $(or $(WARM_EPOCHS),3)
baseline := --baseline $(OUT)/$(current)/scores $(call option,max-drop,$(MAX_DROP))
endif
include $(recipes)embed.mk

prune = $(gemb) prune $(OUT) --keep $(keep) --tonight $(run) --quiet

# The gate is in the rule that moves the link, so a failed gate fails again.
ifdef step
.PHONY: $(OUT)/current make-room
# Before the first step, since a night that fails comes no further.
$(folder)/.steps/graph: | make-room
make-room:
	@$(prune)

$(OUT)/current: $(scores) $(vectors)
	$(scores.command) $(foreach floor,$(MIN),$(call option,min,$(floor))) $(baseline) --quiet
	ln -sfn $(run) $(OUT)/.next && mv -T $(OUT)/.next $@
	@$(prune)
all: $(OUT)/current
endif
endif
