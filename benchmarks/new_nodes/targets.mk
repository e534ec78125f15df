.PHONY: bench-new-nodes

bench-new-nodes: $(READY)
	$(BIN)/python -m benchmarks.new_nodes --data '$(DATA)' --work runs/$@ $(PARTS)
