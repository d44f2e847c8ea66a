# Add to .gitlab-ci.yml, with gate.yaml at the top of the repository.
#
# CI/CD variables: IOFLEET_URL; IOFLEET_TOKEN (masked), with the role operator; and
# IOFLEET_GIT_URL, the repository that iofleet is installed from.
# Once, name a first baseline: run `iofleet run gate.yaml --repeats 3`, then
# `iofleet baseline set main ID`. It stays put, so that small losses can't add up unseen.
storage:
  image: python:3.12
  timeout: 90 minutes
  resource_group: storage
  script:
    - pip install "git+$IOFLEET_GIT_URL"
    - >-
      iofleet run gate.yaml --baseline main --timeout 80m
      --tag "commit=$CI_COMMIT_SHA" --tag "branch=$CI_COMMIT_REF_NAME"
      --tag "build=$CI_PIPELINE_IID"
      --junit junit.xml --markdown summary.md --csv steps.csv
  artifacts:
    when: always
    paths: [summary.md, steps.csv]
    reports:
      junit: junit.xml
