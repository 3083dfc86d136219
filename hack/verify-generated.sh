#!/bin/sh
# Usage: hack/verify-generated.sh GENERATOR [ARG...]
#
# Runs the generator on a copy of the API, and fails if its output differs from
# the tree's. The tree is not written to, and need not be clean or under git.
set -eu
cd "$(dirname "$0")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

mkdir "$copy/pkg"
cp go.mod go.sum "$copy"
cp -R pkg/apis "$copy/pkg"
(cd "$copy" && "$@")

for dir in pkg/apis internal/crds/generated; do
	if ! diff -ru "$dir" "$copy/$dir"; then
		echo "$dir is stale: run make generate" >&2
		exit 1
	fi
done
