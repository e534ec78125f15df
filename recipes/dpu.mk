# GraphSAGE here, on batches from a sampler that runs next to the graph.
#   make -f dpu.mk EDGES=edges.tsv FEATURES=features.parquet [LABELS=labels.tsv] OUT=runs/x
# For a memory node or its DPU, partition the graph there, with labels, and give
#   SAMPLER_HOST=node SAMPLER_GRAPH=/its/graph SAMPLER_FLAGS='--tls-cert c.pem --tls-key k.pem'
#   SAGE_FLAGS='--tls-ca c.pem'
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk

serving = sample-quantize $(call quote,$1) $(call option,serve,$(or $(SAMPLER_URL),$2)) \
	$(call quote_words,$(SAMPLER_FLAGS)) --address-file - --watch-stdin --quiet
with_token = read -r GEMB_TOKEN && export GEMB_TOKEN && exec $1

ifeq ($(SAMPLER_HOST),)
$(require_edges)
$(call require,FEATURES)
sage-graph.command = $(gemb) partition $(partitioning) $(call option,features,$(FEATURES)) \
	$(call option,labels,$(LABELS)) --out $(folder)/sage-graph
sage-graph.inputs = $(sources) $(FEATURES) $(LABELS)
$(eval $(call step,sage-graph))
sampler = $(call with_token,$(gemb) $(call serving,$(folder)/sage-graph,grpc://127.0.0.1:0) $(call memory,$(SAMPLER_FLAGS)))
scored_on = --graph $(folder)/sage-graph
else
$(call require,SAMPLER_GRAPH)
$(if $(filter -%,$(SAMPLER_HOST)),$(error SAMPLER_HOST=$(SAMPLER_HOST) is not a host))
# ssh hands its words to a shell there, so they are quoted twice.
there = $(call quote_words,$(or $(SSH),ssh -o BatchMode=yes) $(SAMPLER_HOST)) $(call quote,$1)
remote_url := grpc://$(lastword $(subst @, ,$(SAMPLER_HOST))):7070
sampler = exec $(call there,$(call with_token,$(call quote,$(or $(SAMPLER_GEMB),gemb)) \
	$(call serving,$(SAMPLER_GRAPH),$(remote_url))))
# The graph's manifest there stands in for a prerequisite here.
sage.state := $(if $(step),$(shell $(call there,cksum < $(call quote,$(SAMPLER_GRAPH)/manifest.json)) </dev/null))
endif

sage.command = sh $(recipes)with-sampler.sh $(call quote,$(sampler)) $(gemb) train-embeddings \
	--model sage $(call quote_words,$(SAGE_FLAGS)) --out $(folder)/sage
$(eval $(call step,sage,$(sage-graph)))

sage-scores.command = $(gemb) evaluate $(folder)/sage $(scored_on) --out $(folder)/sage-scores
$(eval $(call step,sage-scores,$(sage)))

all: $(sage-scores)
