# Edges to evaluated vectors, on a GPU if there is one.
#   make -f embed.mk EDGES=edges.tsv OUT=runs/x [NODES=nodes.tsv] [DIM=128] [EPOCHS=10] [MEMORY=8G]
#   make -f embed.mk EDGES='user:rates:film=ratings.csv film:has:genre=genres.tsv' OUT=runs/x
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(require_edges)

planned_dim ?= $(or $(call flag_value,--dim,$(TRAIN_FLAGS)),$(DIM))
epochs ?= $(EPOCHS)
split ?= test
workers ?= $(WORKERS)

# Spectral and blend models are direct: they train alone, with no order and no epochs.
direct_models := spectral blend
named_model := $(call flag_value,--model,$(TRAIN_FLAGS))
workers := $(if $(filter $(direct_models),$(named_model)),,$(workers))
neutral_flags := $(idle_flags:--device=) --dim --seed --half-life --init --force --quiet
asks_for_gradients := $(strip $(EPOCHS) $(WARM_EPOCHS) $(ORDER_FLAGS) $(MPIEXEC) $(filter-out 1,$(workers)) \
	$(filter-out $(neutral_flags) $(addsuffix =%,$(neutral_flags)),$(filter --%,$(TRAIN_FLAGS))))
# Unless the user has chosen, a warm model keeps its kind, and a log gets gemb's default for it.
start := $(or $(call flag_value,--init,$(TRAIN_FLAGS)),$(init))
follows_graph := $(if $(named_model)$(asks_for_gradients)$(start),,yes)
is_log = $(and $(filter 1,$(call stored,relations,$1)),\
	$(shell tr -d ' \n' < $1/manifest.json | grep -oE '"sides":\[[0-9]+,[0-9]+\]'))
# A log that grows while it is read names another night, which has no graph yet.
made_graph = $(dir $(firstword $(wildcard $(folder)/graph/manifest.json $(OUT)/run-*/graph/manifest.json)))
default_model = $(if $(start),$(call stored,model,$(start)),$(if $(call is_log,$(or $(made_graph),$(folder)/graph)),blend))
direct := $(filter $(direct_models),$(or $(named_model),$(if $(asks_for_gradients),,$(default_model))))
refits := $(REFIT_EPOCHS)$(filter $(always_refitted),$(direct))

ranks = $(call unless_in,workers,$(workers),$1)
# What a step that plans for training is told of it, unless its own flags $1 say otherwise.
sizing = $(call unless_in,dim,$(planned_dim),$1) $(ranks)
launcher := $(if $(workers),$(call quote_words,$(MPIEXEC)))
# A launcher's ranks may start in another directory.
for_ranks = $(if $(launcher),$(abspath $1),$1)
artifact = $(if $(launcher),$(call quote,$(abspath $(folder)/$1)),$(folder)/$1)

# In these, $1 is the prefix of the graph's and the order's names.
partition_command = $(gemb) partition $(partitioning) \
	$(if $(filter --partitions%,$(PARTITION_FLAGS)),,$(call sizing,$(PARTITION_FLAGS))) --out $(folder)/$1graph
order_command = $(gemb) order $(folder)/$1graph $(call memory,$(ORDER_FLAGS)) $(call sizing,$(ORDER_FLAGS)) \
	$(call quote_words,$(ORDER_FLAGS)) --out $(folder)/$1order
train_command = $(if $(launcher),$(launcher) )$(gemb) train-embeddings $(call artifact,$1graph) \
	$(if $(direct)$(filter --order%,$(TRAIN_FLAGS)),,--order $(call artifact,$1order)) \
	$(call unless_in,model,$(filter spectral,$(direct)),$(TRAIN_FLAGS)) \
	$(call unless_in,dim,$(DIM),$(TRAIN_FLAGS)) $(call memory,$(TRAIN_FLAGS)) $(call ranks,$(TRAIN_FLAGS))

graph.command = $(call partition_command,)
graph.inputs = $(sources)
$(eval $(call step,graph))

# Where the graph decides the later steps, it is made first: make reads the recipe again once it
# has remade a file that the recipe includes, and the lock is such a file, with nothing in it.
ifneq ($(and $(step),$(follows_graph),$(if $(is_dry)$(MAKE_RESTARTS),,yes)),)
include $(OUT)/.lock
.PRECIOUS: $(OUT)/.lock
$(OUT)/.lock: $(graph) FORCE
	@touch $@
endif

order.command = $(call order_command,)
$(if $(direct),,$(eval $(call step,order,$(graph))))

# Only a model that has not seen the held-out edges can be scored on them.
scored := $(if $(refits),scored-model,model)
$(scored).command = $(call train_command,) $(call unless_in,init,$(call for_ranks,$(init)),$(TRAIN_FLAGS)) \
	$(call unless_in,epochs,$(if $(direct),,$(epochs)),$(TRAIN_FLAGS)) $(call quote_words,$(TRAIN_FLAGS)) --out $(call artifact,$(scored))
$(scored).inputs = $(TRAIN_FLAGS)
$(eval $(call step,$(scored),$(graph) $(order)))

evaluate_command = $(gemb) evaluate $(folder)/$(scored) --graph $(folder)/graph $(call unless_in,split,$(split),$1) \
	$(memory) $(call quote_words,$1) --out $(folder)/scores
scores.command = $(call evaluate_command,$(call without,--metric,$(EVALUATE_FLAGS)))
$(eval $(call step,scores,$($(scored))))

ifneq ($(refits),)
$(if $(filter --freeze,$(TRAIN_FLAGS)),$(error REFIT_EPOCHS can teach nothing under --freeze: drop one))
full-graph.command = $(call partition_command,full-) --train-all
$(eval $(call step,full-graph,$(graph)))

full-order.command = $(call order_command,full-)
$(if $(direct),,$(eval $(call step,full-order,$(full-graph))))

# The full graph has no edges to validate on.
refit_flags := $(call without_all,--metric --patience --epochs --init,$(filter-out --validate,$(TRAIN_FLAGS)))
model.command = $(call train_command,full-) $(call quote_words,$(refit_flags)) \
	--init $(call artifact,$(scored)) $(call option,epochs,$(if $(direct),,$(REFIT_EPOCHS))) --out $(call artifact,model)
$(eval $(call step,model,$(scored-model) $(full-graph) $(full-order)))
endif

vectors.command = $(gemb) export $(folder)/model --to $(folder)/vectors.parquet
$(eval $(call step,vectors,$(model),vectors.parquet))

ifneq ($(TOP_K),)
$(if $(filter-out yes no,$(RANKER)),$(error RANKER=$(RANKER): give yes or no))
validates := $(or $(filter-out 0 0.0,$(holdout)),$(filter --valid%,$(PARTITION_FLAGS)),$(filter yes,$(RANKER)))
answering := $(if $(filter no,$(RANKER))$(filter --neighbours,$(PREDICT_FLAGS)),model,$(if $(validates),ranked,model))
ifeq ($(answering),ranked)
ranker_command = $(gemb) train-ranker $(folder)/$1 $(call memory) --out $(folder)/$2
fitted := $(if $(refits),scored-ranked,ranked)
$(fitted).command = $(call ranker_command,$(scored),$(fitted))
$(eval $(call step,$(fitted),$($(scored))))
ifneq ($(refits),)
ranked.command = $(call ranker_command,model,ranked) --init $(folder)/scored-ranked
$(eval $(call step,ranked,$(model) $(scored-ranked)))
endif
endif

top.command = $(gemb) predict $(folder)/$(answering) --all --graph $(folder)/graph $(call unless_in,top,$(TOP_K),$(PREDICT_FLAGS)) \
	$(call memory,$(PREDICT_FLAGS)) $(call quote_words,$(PREDICT_FLAGS)) --to $(folder)/top.parquet
top.inputs = $(PREDICT_FLAGS)
$(eval $(call step,top,$($(answering)),top.parquet))
endif

all: $(scores) $(vectors) $(top)
# A night delivers only once it has passed its gates.
$(if $(filter $(OUT),$(folder)),$(eval $(call delivery,$(scores) $(vectors) $(top))))
