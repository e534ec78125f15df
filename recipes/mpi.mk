# Embeddings, then three classifiers of their nodes, all across MPI ranks, and each evaluated.
#   make -f mpi.mk EDGES=edges.tsv LABELS=labels.tsv OUT=runs/x [WORKERS=4] [FITS=lbfgs]
# On a cluster give MPIEXEC='mpiexec --hostfile hosts --map-by ppr:1:node --bind-to none' or
# MPIEXEC='srun --mpi=pmix'. All hosts must then see gemb, LABELS and OUT at the same paths.
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

# The graph is cut for the ranks, so a launcher is asked how many it starts.
launched = $(shell $(call quote_words,$(MPIEXEC)) echo rank </dev/null 2>/dev/null | grep -c 'rank$$')
rank_count := $(if $(MPIEXEC),$(if $(step),$(launched)),$(or $(WORKERS),2))
workers := $(filter-out 0 1,$(rank_count))
include $(recipes)embed.mk
$(call require,LABELS)

# Spectral directions tell more of a node's label than vectors that were trained to find links do.
# No edge need be held out of them. A model that the user has named is taken as it is.
fitted_on := $(if $(named_model),model,spectral)
ifeq ($(fitted_on),spectral)
ifeq ($(refits),)
full-graph.command = $(call partition_command,full-) --train-all
$(eval $(call step,full-graph,$(graph)))
endif
spectral.command = $(gemb) train-embeddings $(folder)/full-graph --model spectral --ignore-direction \
	--ignore-relations $(call option,dim,$(planned_dim)) $(call memory) --out $(folder)/spectral
$(eval $(call step,spectral,$(full-graph)))
endif
unit := $(if $(filter spectral,$(fitted_on) $(named_model)),--unit)

fit = $(call quote_words,$(MPIEXEC)) $(gemb) $1 $(call quote,$(abspath $(folder))/$(fitted_on)) $(unit) \
	$(call option,labels,$(call absolute,$(LABELS))) $(call unless_in,workers,$(if $(MPIEXEC),,$(or $(WORKERS),2)),$(FIT_FLAGS)) \
	$(call unless_in,holdout,auto,$(FIT_FLAGS)) $(call memory,$(FIT_FLAGS)) $(call quote_words,$(FIT_FLAGS)) --out $(call quote,$(abspath $(folder))/$2)
score = $(gemb) evaluate $(folder)/$1 --data $(folder)/$(fitted_on) $(call option,labels,$(LABELS)) \
	--out $(folder)/$1-scores

lbfgs.command = $(call fit,optimize-qn --method lbfgs,lbfgs)
dave.command = $(call fit,optimize-qn --method dave,dave)
gossip.command = $(call fit,gossip-avg $(call unless_in,epochs,3,$(FIT_FLAGS)),gossip)
known_fits := lbfgs dave gossip
fits := $(filter $(or $(FITS),%),$(known_fits))
$(if $(filter-out $(known_fits),$(FITS)),$(error FITS=$(FITS): choose from $(known_fits), between spaces))

failed_ends := lost_shards $(if $(filter --max-iterations% --step%,$(FIT_FLAGS)),,max_iterations)

define fit_and_score
$1.inputs = $$(LABELS)
$1-scores.command = $$(call score,$1)
$$(eval $$(call step,$1,$$($(fitted_on))))
$$(eval $$(call step,$1-scores,$$($1)))
all: $$($1-scores)
# A fit that was kept unfinished has failed, so it is run again.
$$(if $$(strip $$(foreach end,$(failed_ends),$$(findstring "ended_by": "$$(end)",$$(file <$(folder)/$1/manifest.json)))),$$($1)): FORCE
endef
$(foreach name,$(fits),$(eval $(call fit_and_score,$(name))))
