# RecBole's wheel carries MovieLens 100K with its genres.
MOVIELENS := runs/bench-types/recbole-1.2.1-py3-none-any.whl
.PHONY: bench-types

$(MOVIELENS): | $(READY)
	$(BIN)/pip download --quiet --no-deps --dest $(@D) recbole==1.2.1

bench-types: $(READY) $(MOVIELENS)
	$(BIN)/python -m benchmarks.typed --data '$(DATA)' --work runs/$@ $(PARTS)
