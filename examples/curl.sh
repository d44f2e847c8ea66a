#!/bin/sh
# Runs a spec with curl alone, and exits as `iofleet run` would.
#
#   IOFLEET_URL=https://iofleet.example.com IOFLEET_TOKEN=... \
#       sh curl.sh gate.yaml 'baseline=main&tag=commit=1a2b3c'
#
# It leaves result.json, junit.xml and summary.md in the current folder.
set -u

api() {
    route=$1
    shift
    # On standard input, the token stays out of the process list.
    printf 'Authorization: Bearer %s\n' "$IOFLEET_TOKEN" |
        curl --silent --show-error --fail-with-body --header @- "$@" "$IOFLEET_URL/api/v1/$route"
}

if ! api "campaigns?${2:-}" --data-binary "@$1" --header 'Content-Type: application/yaml' \
    --output result.json; then
    cat result.json >&2
    exit 2
fi
id=$(sed -n 's/^{"id":"\([0-9a-z]*\)".*/\1/p' result.json)
echo "Campaign $id" >&2
trap 'api "campaigns/$id/cancel" --request POST --output /dev/null; exit 3' INT TERM

# exit_code is null until the campaign has ended. With jq, this is `jq '.exit_code // empty'`.
code=
while [ -z "$code" ]; do
    api "campaigns/$id?wait=5" --retry 10 --retry-connrefused --output result.json || exit 3
    code=$(sed -n 's/.*"exit_code":\([0-9]\).*/\1/p' result.json)
done

api "campaigns/$id/junit.xml" --output junit.xml || exit 3
api "campaigns/$id/summary.md" --output summary.md || exit 3
cat summary.md
exit "$code"
