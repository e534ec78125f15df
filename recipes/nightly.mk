# Each night's edges to vectors, from the last good model. OUT/current moves only past the gates.
#   make -s -f nightly.mk EDGES=edges/ OUT=/srv/vectors [MIN=mrr=0.3] [REFIT_EPOCHS=3] [TOP_K=20]
# EDGES holds all the edges so far: a file that grows, or a directory that gains files.
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

keep := $(or $(KEEP),7)
ifneq ($(shell printf %s $(call quote,$(keep)) | grep -cE '^[1-9][0-9]{0,5}$$'),1)
$(error KEEP=$(KEEP): give a count from 1)
endif
$(if $(filter-out yes no,$(COMPARE)),$(error COMPARE=$(COMPARE): give yes or no))

usual_limits := swapped=0.1 respelt=0.02 too_low=0.75 unknown_tails=0.2 new_nodes=0.5 lost_nodes=0.25 \
	lost_edges=0.25 random_edges=0.75 drift=0.5
limits := $(filter-out $(foreach each,$(MAX_CHANGE),$(firstword $(subst =, ,$(each)))=%),$(usual_limits)) $(MAX_CHANGE)
floors := $(MIN) $(if $(filter no,$(COMPARE))$(filter lift=%,$(MIN)),,lift=0.75)
# The floor on the lift decides which loss to a baseline is worth a mail. The report has the others.
known := $(if $(filter lift=%,$(floors)),the model loses to)
# Several steps may warn of one thing, and cron would mail it each night.
filter_output := $(if $(quiet),$(if $(is_dry),,sh $(recipes)say-once.sh $(OUT)/.warnings '$(known)'))

# A run is named by what it is made of, so a rerun resumes it, and the same edges make no new one.
outputs := $(if $(REFIT_EPOCHS)$(TOP_K),/ $(REFIT_EPOCHS) / $(TOP_K)$(RANKER) $(call telling,$(PREDICT_FLAGS)))
settings := $(call reading,$(call telling,$(PARTITION_FLAGS))) $(holdout) \
	$(call quote_words,$(DIM) / $(EPOCHS) / $(WARM_EPOCHS) $(call telling,$(ORDER_FLAGS) $(TRAIN_FLAGS)) $(outputs))
run := run-$(shell echo $(call quote,$(call fingerprint,$(sources) $(if $(TOP_K),$(call telling,$(PREDICT_FLAGS)))) $(strip $(settings))) | sha256sum | cut -c-12)
folder := $(OUT)/$(run)
current := $(notdir $(shell readlink $(OUT)/current))
split := valid
# A blend lives on the latest edges, and takes little time to train again.
always_refitted := blend

ifneq ($(current),$(run))
ifneq ($(current),)
# A refitted model has learnt edges that are held out again tonight, and would flatter the scores.
init := $(or $(wildcard $(OUT)/$(current)/scored-model),$(OUT)/$(current)/model)
# A warm model keeps its width, whatever the default is for tonight's graph.
planned_dim := $(or $(DIM),$(if $(step),$(call stored,dim,$(init))))
# Nor may the held-out share grow, as it would when a large graph shrinks: those edges have trained.
shares := $(holdout) $(if $(step),$(call stored,held_out_share,$(OUT)/$(current)/graph))
holdout := $(firstword $(shell printf '%s\n' $(call quote_words,$(shares)) | LC_ALL=C sort -g))
epochs := $(or $(WARM_EPOCHS),3)
endif
previous := $(if $(filter no,$(COMPARE)),,$(addprefix $(OUT)/,$(current)))
include $(recipes)embed.mk

prune = $(gemb) prune $(OUT) --keep $(keep) --tonight $(run) --quiet
each_option = $(foreach value,$2,$(call option,$1,$(value)))

ifdef step
# The gates are phony, so one that has failed fails again.
.PHONY: $(OUT)/current make-room edge-gate model-gate
# Before the first step, since a night that fails comes no further.
$(folder)/.steps/graph: | make-room
make-room:
	@$(prune)

ifneq ($(previous),)
# Before training, which bad edges are not worth.
$(order) $($(scored)): | edge-gate
compare_edges = $(gemb) compare $(folder)/graph $(previous)/graph --model $(init) --out $(folder)/changes
edge-gate: $(graph)
	exec $(compare_edges) $(call each_option,max,$(filter-out drift=%,$(limits))) $(call runtime_flags)

drift.command = $(gemb) compare $(folder)/$(scored) $(init) --scores $(folder)/scores \
	$(call option,metric,$(call flag_value,--metric,$(EVALUATE_FLAGS))) $(call memory) --out $(folder)/drift
$(eval $(call step,drift,$(scores)))
compared := $(folder)/changes $(folder)/drift --previous $(init) --previous $(previous)/scores
endif

report.command = $(gemb) report $(addprefix $(folder)/,graph $(scored) scores) $(compared) $(call memory) \
	--nights $(OUT) --to $(folder)/report.html
$(eval $(call step,report,$(scores) $(drift),report.html))

$(vectors) $(top) $(full-graph) $(ranked) $(scored-ranked): | model-gate
model-gate: $(report)
	$(scores.command) $(call each_option,min,$(floors)) --quiet
	$(if $(previous),$(drift.command) $(call option,max-drop,$(or $(MAX_DROP),0.05)) \
		$(call each_option,max,$(filter drift=%,$(limits))) --quiet)

$(OUT)/current: model-gate $(vectors) $(top)
	ln -sfn $(run) $(OUT)/.next && mv -T $(OUT)/.next $@
	@$(prune)
all: $(OUT)/current
endif
endif
$(eval $(call delivery,$(if $(filter $(run),$(current)),,$(OUT)/current)))
