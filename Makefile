.DEFAULT_GOAL := help
.PHONY: help build demo test lint generate verify kube

TOOLS := bin/tools
HELM := $(TOOLS)/helm
GENERATE := "$(CURDIR)/$(TOOLS)/controller-gen" object crd paths=./pkg/apis/... output:crd:dir=internal/crdinstall/crds

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/sheaf
	go build -o bin/sheaf ./cmd/sheaf

demo: build ## Tour Sheaf on a local control plane; KEEP=1 leaves it up until Ctrl-C
	go build -o bin/ ./test/demo ./examples/webapp/operator
	bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

test: kube ## Run every test, with the race detector
	go test -race -count=1 -timeout=30m ./...

lint: $(TOOLS)/golangci-lint ## Run go vet and golangci-lint
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

generate: $(TOOLS)/controller-gen $(HELM) ## Write the CRDs and deep copies from pkg/apis, and deploy/sheaf.yaml from the chart
	$(GENERATE)
	hack/render-manifest.sh $(HELM) >bin/sheaf.yaml
	mv bin/sheaf.yaml deploy/sheaf.yaml

verify: $(TOOLS)/controller-gen $(HELM) ## Fail if generated files, go.mod or go.sum are stale
	hack/verify-generated.sh $(GENERATE)
	hack/render-manifest.sh $(HELM) | diff -u deploy/sheaf.yaml - || { echo "deploy/sheaf.yaml is stale: run make generate" >&2; exit 1; }
	go mod tidy -diff

kube: ## Fetch the test cluster's programs, and print their folder
	@go run ./hack/kubebin -version="$(SHEAF_KUBE_VERSION)"

# Each tool is pinned by a module of its own, so that none shapes Sheaf's go.mod.
$(TOOLS)/%: hack/tools/%/go.mod hack/tools/%/go.sum
	go -C hack/tools/$* build -buildvcs=false -o "$(CURDIR)/$@" tool

$(HELM): hack/fetch-helm.sh hack/tools/helm/go.mod
	hack/fetch-helm.sh "$(CURDIR)/$@"
