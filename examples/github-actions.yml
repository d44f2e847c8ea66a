# Copy to .github/workflows/storage.yml, with gate.yaml at the top of the repository.
#
# Variables: IOFLEET_URL, and IOFLEET_GIT_URL, the repository that iofleet is installed from.
# Secret: IOFLEET_TOKEN, with the role operator.
# Once, name a first baseline: run `iofleet run gate.yaml --repeats 3`, then
# `iofleet baseline set main ID`. It stays put, so that small losses can't add up unseen.
name: storage
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  gate:
    # It has to reach the orchestrator.
    runs-on: self-hosted
    timeout-minutes: 90
    env:
      IOFLEET_URL: ${{ vars.IOFLEET_URL }}
      IOFLEET_GIT_URL: ${{ vars.IOFLEET_GIT_URL }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+$IOFLEET_GIT_URL"
      - name: Measure, and compare with the baseline
        env:
          IOFLEET_TOKEN: ${{ secrets.IOFLEET_TOKEN }}
        # With exec, cancelling the workflow reaches iofleet, which cancels the campaign.
        run: >-
          exec iofleet run gate.yaml --baseline main --timeout 80m
          --tag "commit=$GITHUB_SHA" --tag "branch=${GITHUB_HEAD_REF:-$GITHUB_REF_NAME}"
          --tag "build=$GITHUB_RUN_NUMBER"
          --junit junit.xml --markdown summary.md --csv steps.csv
      - if: always() && hashFiles('summary.md') != ''
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: storage
          path: |
            junit.xml
            steps.csv
