# Edges to evaluated vectors, on a GPU if there is one.
#   make -f embed.mk EDGES=edges.tsv OUT=runs/x [NODES=nodes.tsv] [DIM=128] [EPOCHS=10] [MEMORY=8G]
#   make -f embed.mk EDGES='user:rates:film=ratings.csv film:has:genre=genres.tsv' OUT=runs/x
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(require_edges)

planned_dim ?= $(or $(call flag_value,--dim,$(TRAIN_FLAGS)),$(DIM))
epochs ?= $(EPOCHS)
split ?= test
workers ?= $(WORKERS)

# A spectral model trains alone.
workers := $(if $(is_spectral),,$(workers))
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
	$(if $(is_spectral)$(filter --order%,$(TRAIN_FLAGS)),,--order $(call artifact,$1order)) \
	$(call unless_in,dim,$(DIM),$(TRAIN_FLAGS)) $(call memory,$(TRAIN_FLAGS)) $(call ranks,$(TRAIN_FLAGS))

graph.command = $(call partition_command,)
graph.inputs = $(sources)
$(eval $(call step,graph))

order.command = $(call order_command,)
$(if $(is_spectral),,$(eval $(call step,order,$(graph))))

# Only a model that has not seen the held-out edges can be scored on them.
scored := $(if $(REFIT_EPOCHS),scored-model,model)
$(scored).command = $(call train_command,) $(call unless_in,init,$(call for_ranks,$(init)),$(TRAIN_FLAGS)) \
	$(call unless_in,epochs,$(if $(is_spectral),,$(epochs)),$(TRAIN_FLAGS)) $(call quote_words,$(TRAIN_FLAGS)) --out $(call artifact,$(scored))
$(scored).inputs = $(TRAIN_FLAGS)
$(eval $(call step,$(scored),$(graph) $(order)))

evaluate_command = $(gemb) evaluate $(folder)/$(scored) --graph $(folder)/graph $(call unless_in,split,$(split),$1) \
	$(memory) $(call quote_words,$1) --out $(folder)/scores
scores.command = $(call evaluate_command,$(call without,--metric,$(EVALUATE_FLAGS)))
$(eval $(call step,scores,$($(scored))))

ifneq ($(REFIT_EPOCHS),)
$(if $(filter --freeze,$(TRAIN_FLAGS)),$(error REFIT_EPOCHS can teach nothing under --freeze: drop one))
full-graph.command = $(call partition_command,full-) --train-all
$(eval $(call step,full-graph,$(graph)))

full-order.command = $(call order_command,full-)
$(if $(is_spectral),,$(eval $(call step,full-order,$(full-graph))))

# The full graph has no edges to validate on.
refit_flags := $(call without_all,--metric --patience --epochs --init,$(filter-out --validate,$(TRAIN_FLAGS)))
model.command = $(call train_command,full-) $(call quote_words,$(refit_flags)) \
	--init $(call artifact,$(scored)) $(call option,epochs,$(if $(is_spectral),,$(REFIT_EPOCHS))) --out $(call artifact,model)
$(eval $(call step,model,$(scored-model) $(full-graph) $(full-order)))
endif

vectors.command = $(gemb) export $(folder)/model --to $(folder)/vectors.parquet
$(eval $(call step,vectors,$(model),vectors.parquet))

ifneq ($(TOP_K),)
top.command = $(gemb) predict $(folder)/model --all --graph $(folder)/graph $(call unless_in,top,$(TOP_K),$(PREDICT_FLAGS)) \
	$(call memory,$(PREDICT_FLAGS)) $(call quote_words,$(PREDICT_FLAGS)) --to $(folder)/top.parquet
top.inputs = $(PREDICT_FLAGS)
$(eval $(call step,top,$(model),top.parquet))
endif

all: $(scores) $(vectors) $(top)
# A night delivers only once it has passed its gates.
$(if $(filter $(OUT),$(folder)),$(eval $(call delivery,$(scores) $(vectors) $(top))))
