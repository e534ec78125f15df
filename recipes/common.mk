# What all recipes share: users' variables as text, one lock for a run, and steps that are redone
# only when their command or their inputs change. Needs GNU make 4.3.
ifndef recipes
recipes := $(dir $(lastword $(MAKEFILE_LIST)))
.DEFAULT_GOAL := all
.PHONY: all FORCE
MAKEFLAGS += --no-builtin-rules --no-print-directory
SHELL := /bin/sh

# Make must never expand a user's text, which could hold $(shell ...).
variables := OUT GEMB MEMORY THREADS EDGES FEATURES LABELS HOLDOUT DIM EPOCHS PARTITION_FLAGS \
	ORDER_FLAGS TRAIN_FLAGS WORKERS MPIEXEC FITS FIT_FLAGS SAGE_FLAGS SAMPLER_FLAGS SAMPLER_HOST \
	SAMPLER_URL SAMPLER_GEMB SAMPLER_GRAPH SSH MIN MAX_DROP KEEP WARM_EPOCHS NODES EVALUATE_FLAGS \
	REFIT_EPOCHS TOP_K RANKER PREDICT_FLAGS MAX_CHANGE COMPARE PUBLISH_TO BEFORE AFTER
# A cluster's scripts often keep a count of hosts under this name.
ifeq ($(origin NODES),environment)
NODES :=
endif
$(foreach name,$(variables),$(eval override $(name) := $$(value $(name))))

define newline


endef
quote = '$(subst ','\'',$1)'
quote_words = $(foreach word,$1,$(call quote,$(word)))
option = $(if $2,$(call quote,--$1=$2))
require = $(foreach name,$1,$(if $($(name)),,$(error give $(name)=...: see $(firstword $(MAKEFILE_LIST)))))
# The words of $2, with the flag $1 joined to its value, or without the two.
joined = $(subst $1 ,$1=,$(strip $2))
without = $(filter-out $1=%,$(joined))
# Like option, but nothing if the step's own flags, in $3, have that one: gemb refuses two values.
unless_in = $(if $(filter --$1 --$1=%,$3),,$(option))
# The flags $1, less those that tell only where and how the work is done.
idle_flags := --memory --threads --temp-dir --checkpoint-every --timeout --device
without_all = $(if $1,$(call without_all,$(wordlist 2,99,$1),$(call without,$(firstword $1),$2)),$2)
telling = $(call without_all,$(idle_flags),$1)
# A word may be a path, or end in =PATH. This leaves the path in the shell's variable.
find_path = until test -e "$$path" || test "$$path" = "$${path\#*=}"; do path=$${path\#*=}; done
schemes := s3|gs|gcs|abfss?|hdfs|viewfs|file
is_address = $(findstring ://,$1)
# The addresses in these words, without any TYPE= or --flag= in front.
addresses = $(if $(is_address),$(shell printf '%s\n' $(quote_words) | grep -oE '(^|=)($(schemes))://.*' | sed 's/^=//'))
absolute = $(if $(is_address),$1,$(abspath $1))
refuse_url = $(foreach word,$($1),$(if $(call is_address,$(word)),$(if $(call addresses,$(word)),,\
	$(error $1 holds a URL that gemb cannot open: give a path, or an address such as s3://BUCKET/KEY))))
# Make echoes its commands and keeps them in stamps, so no address may hold a secret.
refuse_secret = $(if $(call is_address,$($1)),$(if $(shell printf '%s\n' $(call quote_words,$(call addresses,$($1))) | \
	sed -E 's/[?&](endpoint_override|scheme|region)=[^&@]*//g' | grep -E '[?&]|://[^/]*:.*@'),\
	$(error $1 holds a credential or an unknown option: give credentials in the environment, as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)))
refuse_missing = $(foreach word,$($1),$(if $(call is_address,$(word))$(shell path=$(call quote,$(word)); $(find_path); test -e "$$path" && echo y),,\
	$(error $1=$($1): $(word) does not exist (make cannot handle a path with a space))))

$(foreach name,$(variables),$(if $(findstring $(newline),$($(name))),$(error $(name) holds a line break)))
$(call require,OUT)
$(if $(call is_address,$(OUT)),$(error OUT is an address, but artifacts stay on a local or shared disk: give a path there, and the address as PUBLISH_TO))
$(foreach name,EDGES NODES FEATURES LABELS PUBLISH_TO,$(call refuse_url,$(name)))
$(foreach name,$(filter-out BEFORE AFTER,$(variables)),$(call refuse_secret,$(name)))
# BEFORE may write the inputs, and runs between the first make and the second.
ifeq ($(if $(BEFORE),$(origin locked),command line),command line)
$(foreach name,EDGES NODES FEATURES LABELS,$(call refuse_missing,$(name)))
endif
unsafe := $(shell printf %s $(call quote,$(OUT)) | LC_ALL=C tr -d '[:alnum:]_./+@\200-\377-' | wc -c)
ifneq ($(unsafe)$(filter -%,$(OUT)),0)
$(error OUT=$(OUT): make cannot handle this path: use letters, digits and _ . / + @ -)
endif

# `gemb recipes` writes gemb-path, since cron's PATH would not hold gemb.
gemb := $(call quote,$(or $(GEMB),$(file <$(recipes)gemb-path),$(wildcard $(recipes)../.venv/bin/gemb),gemb))
memory = $(call unless_in,memory,$(MEMORY),$1)
flag_value = $(patsubst $1=%,%,$(filter $1=%,$(joined)))
holdout := $(or $(call flag_value,--holdout,$(PARTITION_FLAGS)),$(HOLDOUT),$(if $(filter --valid% --test%,$(PARTITION_FLAGS)),0,0.05))
# A word of EDGES that is no path and no address is HEADTYPE:RELATION:TAILTYPE=PATH.
edge_word = $(if $(if $(is_address),$(findstring $1,$(addresses)))$(shell test -e $(call quote,$1) && echo y),$(patsubst -%,./-%,$1),--edges=$1)
edge_words := $(foreach word,$(EDGES),$(call edge_word,$(word)))
reading = $(call quote_words,$(edge_words) $(addprefix --nodes=,$(NODES)) $(call without,--holdout,$1))
partitioning = $(call reading,$(PARTITION_FLAGS)) $(call memory,$(PARTITION_FLAGS)) $(call option,holdout,$(holdout))
sources := $(EDGES) $(NODES) $(call telling,$(PARTITION_FLAGS))
# The last number or word that the manifest of the artifact $2 has under the key $1.
stored = $(if $(wildcard $2/manifest.json),$(shell sed -nE 's/^ *"$1": "?([0-9a-z][0-9a-z.-]*)"?,?$$/\1/p' $(call quote,$2/manifest.json) | tail -n 1))
# `make -n`, -q and -t must change nothing.
is_dry = $(strip $(foreach flag,n q t,$(findstring $(flag),$(firstword -$(MAKEFLAGS)))))
require_edges = $(if $(filter --edges --edges=%,$(PARTITION_FLAGS)),,$(call require,EDGES))
# These change no result, so they stay out of the stamps. `make -s` makes gemb quiet too.
quiet := $(if $(findstring s,$(firstword -$(MAKEFLAGS))),--quiet)
runtime_flags = $(if $(findstring '--threads,$1),,$(call option,threads,$(THREADS))) $(quiet)
# Open MPI would otherwise give each rank one core. A --bind-to in MPIEXEC still holds.
export PRTE_MCA_hwloc_default_binding_policy ?= none
export OMPI_MCA_hwloc_base_binding_policy ?= none

# The name, size and time of each file that these words name, in directories too.
fingerprint = $(shell for path in $(call quote_words,$1); do $(find_path); \
	test ! -e "$$path" || find -L "$$(realpath -s -- "$$path")" -type f -printf '%p %s %T@\n'; done | sort | cksum)$(call versions,$(addresses))
# The same for addresses, of which only gemb can tell. The first make has no need of it.
versions = $(if $(and $(step),$1),$(call digest,$(shell $(gemb) fingerprint $(quote_words) 2>&1)))
digest = $(if $(filter 0,$(.SHELLSTATUS)), $(lastword $1),$(error $1))

# $(eval $(call step,NAME,PREREQUISITES[,FILE])) makes FILE, or else the artifact NAME, in
# $(folder), and sets $(NAME) to that target. It runs NAME.command; NAME.inputs are its raw files.
# A stamp holds both, and any NAME.state, and is rewritten only when they change.
define locked_step
$1 := $(folder)/$(or $3,$1/manifest.json)
$1.stamp := $$(strip $$($1.command) $$($1.state) $$(if $$($1.inputs),$$(call fingerprint,$$($1.inputs))))
ifneq ($$($1.stamp),$$(strip $$(file <$(folder)/.steps/$1)))
$(folder)/.steps/$1: FORCE
endif
$(folder)/.steps/$1:
	@mkdir -p $$(@D) && printf '%s\n' $$(call quote,$$($1.stamp)) > $$@
$$($1): $(folder)/.steps/$1 $2
	exec $$($1.command) $$(call runtime_flags,$$($1.command))
.PRECIOUS: $$($1)
endef
folder = $(OUT)

# $(eval $(call delivery,PREREQUISITES)) copies the answers in $(folder) to PUBLISH_TO, and runs AFTER.
# The stamp comes last, so the next run tries again if either fails. AFTER is never echoed, since it
# may hold a password.
delivered = $(strip $(folder) $(PUBLISH_TO) $(shell printf %s $(call quote,$(AFTER)) | cksum))
define delivery
ifneq ($$(and $$(step),$$(PUBLISH_TO)$$(AFTER)),)
ifneq ($$(delivered),$$(strip $$(file <$(OUT)/.delivered)))
$(OUT)/.delivered: FORCE
endif
$(OUT)/.delivered: $1
	@rm -f $$@
	$$(if $$(PUBLISH_TO),$$(gemb) publish $(folder)/vectors.parquet $$(if $$(TOP_K),$(folder)/top.parquet) $$(call option,to,$$(PUBLISH_TO)) $$(quiet))
	@RESULTS=$$(call quote,$$(abspath $(folder))) sh -c $$(call quote,$$(AFTER)) 9>&- || \
		{ echo "gemb: error: AFTER failed with exit code $$$$?: the results are published, and the next run tries it again" >&2; exit 1; }
	@printf '%s\n' $$(call quote,$$(delivered)) > $$@
all: $(OUT)/.delivered
endif
endef

# The first make only takes the lock, and runs a second under it.
ifeq ($(origin locked),command line)
step = $(locked_step)
unexport $(variables)
else
# Those that came from the environment must reach the second make too.
export $(variables)
# A dry run follows this rule too.
before = $(if $(is_dry),,{ sh -c "$$BEFORE" 9>&- || \
	{ echo "gemb: error: BEFORE failed with exit code $$?: nothing was changed, so mend it and run again" >&2; exit 1; }; } &&)
.PHONY: $(MAKECMDGOALS)
$(filter-out all,$(MAKECMDGOALS)): all ; @:
all:
	+@mkdir -p $(OUT) && exec 9>>$(OUT)/.lock && { flock -n -E 75 9 || case $$? in \
		75) echo 'gemb: error: $(OUT) is locked by another run: wait for it to end' >&2; exit 75;; \
		*) echo 'gemb: error: $(OUT) cannot be locked: give an OUT on a file system with locks' >&2; exit 1;; \
		esac; } && $(if $(BEFORE),$(before)) \
		exec $(filter_output) $(MAKE) -f $(firstword $(MAKEFILE_LIST)) locked=yes $(call quote_words,$(MAKECMDGOALS))
endif
endif
