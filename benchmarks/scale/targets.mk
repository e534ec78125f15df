.PHONY: bench-scale

bench-scale: $(READY)
	$(BIN)/python -m benchmarks.scale --data '$(DATA)' --work runs/$@ $(PARTS)
