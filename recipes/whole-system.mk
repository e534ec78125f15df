# All seven stages, and one report of them.
#   make -f whole-system.mk EDGES=edges.tsv FEATURES=features.parquet LABELS=labels.tsv OUT=runs/x
include $(dir $(lastword $(MAKEFILE_LIST)))mpi.mk
include $(recipes)dpu.mk

reported := $(graph) $(order) $(model) $(scores) $(foreach name,$(fits),$($(name)) $($(name)-scores)) \
	$(sage-graph) $(sage) $(sage-scores)
report.command = $(gemb) report $(reported:/manifest.json=) --to $(folder)/report.html
$(eval $(call step,report,$(reported),report.html))

all: $(report)
