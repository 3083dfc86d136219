#!/bin/sh
# Usage: hack/render-manifest.sh HELM
#
# Prints deploy/sheaf.yaml: a namespace, and the chart with its default values.
set -eu

# Helm's own default for the Kubernetes version varies with its build.
chart=$("$1" template sheaf "$(dirname "$0")/../deploy/chart" --namespace sheaf-system --kube-version 1.34.0)

cat <<END
# Generated from deploy/chart by \`make generate\`. DO NOT EDIT.
apiVersion: v1
kind: Namespace
metadata:
  name: sheaf-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
# So do the blank lines between documents.
printf '%s\n' "$chart" | sed -e '/^$/d' -e '/^# Source: /d'
