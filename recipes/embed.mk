# Edges to evaluated vectors, on a GPU if there is one.
#   make -f embed.mk EDGES=edges.tsv OUT=runs/x [DIM=128] [EPOCHS=10] [MEMORY=8G]
include $(dir $(lastword $(MAKEFILE_LIST)))common.mk
$(call require,EDGES)

dim := $(call option,dim,$(DIM))
planned_dim ?= $(dim)
epochs ?= $(EPOCHS)
split ?= test

graph.command = $(gemb) partition $(partitioning) $(planned_dim) --out $(folder)/graph
graph.inputs = $(EDGES) $(PARTITION_FLAGS)
$(eval $(call step,graph))

order.command = $(gemb) order $(folder)/graph $(memory) $(call quote_words,$(ORDER_FLAGS)) \
	--out $(folder)/order
$(eval $(call step,order,$(graph)))

model.command = $(gemb) train-embeddings $(folder)/graph --order $(folder)/order $(dim) $(memory) \
	$(call option,init,$(init)) $(call option,epochs,$(epochs)) $(call quote_words,$(TRAIN_FLAGS)) \
	--out $(folder)/model
model.inputs = $(TRAIN_FLAGS)
$(eval $(call step,model,$(order)))

scores.command = $(gemb) evaluate $(folder)/model --graph $(folder)/graph --split $(split) \
	$(memory) --out $(folder)/scores
$(eval $(call step,scores,$(model)))

vectors.command = $(gemb) export $(folder)/model --to $(folder)/vectors.parquet
$(eval $(call step,vectors,$(model),vectors.parquet))

all: $(scores) $(vectors)
