#!/bin/sh
# Usage: hack/generate-api.sh CONTROLLER-GEN
#
# Writes the deep copies and the CRDs from pkg/apis, under the working directory.
set -eu

crds=internal/crds/generated
"$1" object crd paths=./pkg/apis/... "output:crd:dir=$crds"

# A count must fit an int32, or no client could decode a list that holds its object.
# controller-gen cannot bound an int-or-string, and servers before 1.25 would not run a CEL rule.
for file in "$crds/sheaf.dev_bundles.yaml" "$crds/sheaf.dev_bundletemplates.yaml"; do
	bounded=$(awk '/x-kubernetes-int-or-string: true$/ {
		indent = substr($0, 1, index($0, "x") - 1)
		print indent "maximum: 2147483647"
		print indent "minimum: 0"
	} { print }' "$file")
	printf '%s\n' "$bounded" >"$file"
done
