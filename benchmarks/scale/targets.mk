DUCKDB := runs/duckdb
.PHONY: bench-scale

$(DUCKDB)/.ready:
	$(PYTHON) -m venv --clear $(DUCKDB)
	$(DUCKDB)/bin/pip install --quiet duckdb
	touch $@

bench-scale: $(READY) $(DUCKDB)/.ready
	$(FULL_BLAS) $(BIN)/python -m benchmarks.scale --data '$(DATA)' --peer $(DUCKDB) --work runs/$@ $(PARTS)
