include $(wildcard benchmarks/*/targets.mk)
