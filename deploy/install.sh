#!/bin/sh
# Installs this checkout into a new virtual environment, with the versions that the tests use.
# Usage: deploy/install.sh FOLDER
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:?name the folder to install into}

python3 -m venv "$folder"
# As constraints, the pins leave out the development tools. pip takes hashes for all or for none,
# and a checkout has none.
sed -e '/--hash=/d' -e 's/ \\$//' "$checkout/requirements.txt" >"$folder/constraints.txt"
"$folder/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check \
    --constraint "$folder/constraints.txt" "$checkout"
