#!/bin/sh
# Usage: hack/fetch-promtool.sh FILE
#
# Writes Prometheus's rule tester to FILE, an absolute path: the one on the PATH, or else that of
# Debian's package. The package is only unpacked, since installing it would start a server.
set -eu

mkdir -p "$(dirname "$1")"
if installed=$(command -v promtool); then
	cp "$installed" "$1"
	exit
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus
dpkg-deb --extract ./*.deb files
cp files/usr/bin/promtool "$1"
