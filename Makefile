.DEFAULT_GOAL := help
.PHONY: help build image demo test test-full-size test-unit test-upgrade test-budgets test-alerts test-matrix test-images test-cluster bench explore soak fuzz lint generate verify kube

TOOLS := bin/tools
HELM := $(TOOLS)/helm
GENERATE := "$(CURDIR)/hack/generate-api.sh" "$(CURDIR)/$(TOOLS)/controller-gen"
SCHEMAS := go run ./hack/schemas internal/crds/generated

# Without a VERSION, `sheaf version` tells what Go reads off the checkout.
VERSION =
LDFLAGS = -X sheaf.dev/sheaf/internal/cli.stamp=$(VERSION)
# As in the image, so that the benchmark measures what users run. The API server's checks of a CRD bring in gRPC,
# whose tracing would keep the linker from dropping unused methods, and so cost 10 MB of memory.
BUILD = CGO_ENABLED=0 go build -trimpath -tags grpcnotrace
PLATFORMS = linux/amd64,linux/arm64
TEST_PLATFORMS = linux/$(shell go env GOHOSTARCH)
IMAGE = sheaf:$(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' deploy/chart/Chart.yaml)
OPERATOR_IMAGE = sheaf-test-operator:1
WEB_IMAGE = sheaf-test-web:1
KILLS = 200
ROUNDS = 60
SEED = 0
FIRST = 0
SEQUENCES = 200
FUZZTIME = 2m

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/sheaf
	$(BUILD) -ldflags "$(LDFLAGS)" -o bin/sheaf ./cmd/sheaf

image: $(TOOLS)/image ## Write IMAGE for PLATFORMS to dist/sheaf.tar, an OCI archive
	$(TOOLS)/image -name "$(IMAGE)" -platforms "$(PLATFORMS)" -ldflags "$(LDFLAGS)" -o dist/sheaf.tar ./cmd/sheaf

demo: build ## Tour Sheaf on a local control plane; KEEP=1 leaves it up until Ctrl-C
	$(BUILD) -o bin/ ./test/demo ./examples/webapp/operator
	bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

# -race would also check every use of package unsafe, which slows the libraries. Sheaf does not use that package.
RACE_TEST = GORACE=atexit_sleep_ms=0 go test -race -gcflags=all=-d=checkptr=0 -count=1 -timeout=45m

# The longest packages start first. They often wait, so more run at once than a small machine has cores.
test: kube $(HELM) ## Run every test that needs no real node, with the race detector
	$(RACE_TEST) -p 4 ./test/e2e ./test/integration ./test/explore ./...

test-full-size: kube $(HELM) ## Run the tests of many nodes and instances at their full size
	$(RACE_TEST) -p 1 -run Many ./test/e2e ./test/integration -full-size

test-unit: ## Run the tests that need no cluster
	go test -count=1 $$(go list ./internal/... ./pkg/... | grep -v /testcluster)

# The stories mostly wait, so more run at once than there are cores.
test-upgrade: kube $(HELM) ## Upgrade from each released commit to the work tree; needs git history
	go test -tags upgrade -count=1 -timeout=30m -parallel=20 ./test/upgrade

explore: kube ## Play SEQUENCES random sequences of seed SEED against the guarantees, and shrink the first that fails
	go test -count=1 -timeout=0 ./test/explore -run RandomSequences -seed=$(SEED) -first=$(FIRST) -sequences=$(SEQUENCES)

soak: kube ## Run the fault test for KILLS kills, then random edits for ROUNDS releases; SEED repeats a run's choices
	go test -count=1 -timeout=0 -v ./test/soak -kills=$(KILLS) -seed=$(SEED)
	go test -count=1 -timeout=0 ./test/e2e -run RandomEdits -edit-rounds=$(ROUNDS) -edit-seed=$(SEED)

fuzz: ## Fuzz the reference parser, the planner and templates, each target for FUZZTIME
	set -e; for pkg in ./internal/bundle/reference ./internal/bundle/plan ./internal/template/expand; do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$pkg/*_test.go); do \
			go test $$pkg -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME); \
		done; \
	done

# These come from conda-forge, or from SHEAF_KUBE_BIN. A version that cannot be had fails the target.
BUDGET_VERSIONS = 1.20.3 1.24.3 1.34.3

test-budgets: ## Run the budget tests on Kubernetes 1.20, 1.24 and 1.34; needs micromamba, mamba or conda
	@set -e; for version in $(BUDGET_VERSIONS); do \
		echo "Kubernetes $$version"; \
		SHEAF_KUBE_VERSION=$$version go test -count=1 -run Budget ./test/e2e ./test/integration; \
	done

test-alerts: kube $(HELM) $(TOOLS)/promtool ## Check the alerts and the dashboard with promtool, from the PATH or from Debian
	go test -count=1 ./test/integration -run RaiseAlerts -full-size -promtool="$(CURDIR)/$(TOOLS)/promtool"

test-matrix: test-budgets ## Run test-budgets, then every test on Kubernetes 1.37
	$(MAKE) test SHEAF_KUBE_VERSION=1.37

test-images: $(TOOLS)/image ## Write the three images of test-cluster to dist/test, for TEST_PLATFORMS
	$(TOOLS)/image -name "$(IMAGE)" -platforms "$(TEST_PLATFORMS)" -ldflags "$(LDFLAGS)" -o dist/test/sheaf.tar ./cmd/sheaf
	$(TOOLS)/image -name "$(OPERATOR_IMAGE)" -platforms "$(TEST_PLATFORMS)" -o dist/test/operator.tar ./examples/webapp/operator
	$(TOOLS)/image -name "$(WEB_IMAGE)" -platforms "$(TEST_PLATFORMS)" -o dist/test/web.tar ./test/cluster/web

test-cluster: $(HELM) ## Install, use and remove the chart on the cluster that KUBECONFIG names
	go test -tags cluster -count=1 -timeout=20m -v ./test/cluster \
		-image "$(IMAGE)" -operator-image "$(OPERATOR_IMAGE)" -web-image "$(WEB_IMAGE)"

bench: build ## Measure bin/sheaf against a bare client; N=500 Bundles, RUNS=3, ONLY=scenarios, AGAINST=another binary
	$(BUILD) -o bin/ ./test/bench
	bin/bench -n $(or $(N),500) -runs $(or $(RUNS),3) -only "$(ONLY)" -against "$(AGAINST)"

# The linter's cache holds findings with absolute paths, so checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint: $(TOOLS)/golangci-lint ## Run go vet and golangci-lint
	go vet -tags cluster,upgrade ./...
	$(TOOLS)/golangci-lint run --build-tags cluster,upgrade ./...
	cd hack/tools/image && "$(CURDIR)/$(TOOLS)/golangci-lint" run ./...

generate: $(TOOLS)/controller-gen $(HELM) ## Write the CRDs, schemas and deep copies from pkg/apis, and deploy/sheaf.yaml from the chart
	$(GENERATE)
	$(SCHEMAS) deploy/schemas
	hack/render-manifest.sh $(HELM) >bin/sheaf.yaml
	mv bin/sheaf.yaml deploy/sheaf.yaml

verify: $(TOOLS)/controller-gen $(HELM) ## Fail if generated files, go.mod or go.sum are stale
	hack/verify-generated.sh $(GENERATE)
	hack/render-manifest.sh $(HELM) | diff -u deploy/sheaf.yaml - || { echo "deploy/sheaf.yaml is stale: run make generate" >&2; exit 1; }
	$(SCHEMAS) bin/schemas && diff -ru deploy/schemas bin/schemas || { echo "deploy/schemas is stale: run make generate" >&2; exit 1; }
	go mod tidy -diff

kube: ## Fetch the test cluster's programs, and print their folder
	@go run ./hack/kubebin -version="$(SHEAF_KUBE_VERSION)"

# Each tool is pinned by a module of its own, so that none shapes Sheaf's go.mod.
$(TOOLS)/%: hack/tools/%/go.mod hack/tools/%/go.sum
	go -C hack/tools/$* build -buildvcs=false -o "$(CURDIR)/$@" tool

$(TOOLS)/image: hack/tools/image/main.go

$(HELM): hack/fetch-helm.sh hack/tools/helm/go.mod
	hack/fetch-helm.sh "$(CURDIR)/$@"

$(TOOLS)/promtool: hack/fetch-promtool.sh
	hack/fetch-promtool.sh "$(CURDIR)/$@"
