.PHONY: bench-ranks

bench-ranks: $(READY)
	$(BIN)/python -m benchmarks.ranks --data '$(DATA)' --work runs/$@ $(PARTS)
