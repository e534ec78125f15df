.PHONY: bench-nights

bench-nights: $(READY)
	$(BIN)/python -m benchmarks.nights --data '$(DATA)' --work runs/$@ $(PARTS)
