# Every target creates .venv and builds what it needs first. docs/commands.md lists the variables.

# h5py, Higra and scikit-image have no build for a Python newer than that of .python-version.
PYTHON ?= $(shell python$$(cat .python-version) -c 'import sys; print(sys.executable)' 2>/dev/null || echo python3)
BIN := .venv/bin
HIERGRAPH := $(BIN)/hiergraph
READY := .venv/.ready
PIP ?= $(BIN)/python -m pip

MODEL ?= hgcic
POINTS ?= 1024
K ?= 20
SPLIT ?= $(if $(filter modelnet10,$(SHAPES)),stratified,official)
EXPERIMENTS ?= 512:10 1024:20 2048:20

# Values reach the shell quoted, so a path may hold spaces and quotes.
quote = '$(subst ','\'',$(1))'
option = $(if $(2),--$(1) $(call quote,$(2)))
suffix_of = $(if $(2),-$(1)$(2))
name_of = $(shell basename $(call quote,$(1)) | sed -E 's/\.(zip|npz|h5|tgz|tar(\.[a-z0-9]+)?)$$//')

IMAGES = $(or $(SOURCE),cifar10)
SHAPES = $(or $(SOURCE),modelnet10)
GRAPHS = $(call name_of,$(IMAGES))$(call suffix_of,,$(FEATURES))$(call suffix_of,views,$(VIEWS))
CLOUDS = $(call name_of,$(SHAPES))-$(SPLIT)
GRAPH_STORE = $(call quote,data/$(GRAPHS).zarr)
CLOUD_STORE = $(call quote,data/$(CLOUDS).zarr)
BUDGET = $(call option,recipe,$(RECIPE)) $(call option,epochs,$(EPOCHS)) $(call option,depth,$(DEPTH))
run_folder = $(call quote,runs/$(1)$(call suffix_of,,$(RECIPE))$(call suffix_of,epochs,$(EPOCHS))$(call suffix_of,depth,$(DEPTH)))
usual_adjacency = $(shell $(BIN)/python -c 'import sys; from hiergraph.trainer.engine.presets import usual_adjacency; print(usual_adjacency(sys.argv[1]))' $(call quote,$(MODEL)))

# Store, run folder, training options.
define train_and_report
	$(HIERGRAPH) train $(1) --out $(2) $(3)
	$(HIERGRAPH) evaluate $(2) $(1)
	$(HIERGRAPH) report $(2) --out $(2)/report.html
endef

.PHONY: setup demo graphs train ablation points dgcnn dgcnn-study test lint bench gpu-check

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(HIERGRAPH) graphs digits --out data/digits.zarr --views 1
	$(call train_and_report,data/digits.zarr,runs/demo,--epochs 5)

graphs: $(READY)
	$(HIERGRAPH) graphs $(call quote,$(IMAGES)) --out $(GRAPH_STORE) $(call option,features,$(FEATURES)) $(call option,views,$(VIEWS))

train: graphs
	$(call train_and_report,$(GRAPH_STORE),$(call run_folder,$(GRAPHS)-$(MODEL)-$(or $(ADJ),$(usual_adjacency))),--model $(call quote,$(MODEL)) $(call option,adj,$(ADJ)) $(BUDGET))

ablation: FEATURES = paper
ablation: VIEWS = 1
ablation: DEPTH = 3
ablation: graphs
	$(HIERGRAPH) ablation $(GRAPH_STORE) --out $(call run_folder,$(GRAPHS)-ablation) $(BUDGET)

points: $(READY)
	$(HIERGRAPH) points $(call quote,$(SHAPES)) --out $(CLOUD_STORE) --split $(SPLIT)

dgcnn: points
	$(call train_and_report,$(CLOUD_STORE),$(call run_folder,$(CLOUDS)-dgcnn-$(POINTS)-k$(K)),--model dgcnn --points $(POINTS) --k $(K) $(BUDGET))

dgcnn-study: points
	$(HIERGRAPH) dgcnn-study $(CLOUD_STORE) --out $(call run_folder,$(CLOUDS)-study) --experiments $(call quote,$(EXPERIMENTS)) $(BUDGET)

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# mypy finds packages by folder name, so it sees ours through links.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy/hiergraph && ln -sf ../../pipeline ../../trainer ../../cli .mypy/hiergraph
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

gpu-check: $(READY)
	$(BIN)/python -m benchmarks.gpu_check $(DEVICE)
