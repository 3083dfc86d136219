#!/bin/sh
# Usage: hack/fetch-helm.sh FILE
#
# Writes Helm to FILE, an absolute path: from conda-forge in seconds where a
# conda client is at hand, or else from hack/tools/helm in minutes.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$(dirname "$1")"

for conda in micromamba mamba conda; do
	if command -v "$conda" >/dev/null && "$conda" create --yes --quiet --prefix "$scratch/helm" \
		--override-channels --channel conda-forge kubernetes-helm=4.2.0 >&2; then
		cp "$scratch/helm/bin/helm" "$1"
		exit
	fi
done
echo "Building Helm from Go modules. This takes some minutes, once." >&2
go -C "$(dirname "$0")/tools/helm" build -buildvcs=false -o "$1" tool
