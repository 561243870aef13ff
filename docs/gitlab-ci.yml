# Copy to .gitlab-ci.yml, and add a nightly pipeline schedule. See docs/nightly.md.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

stages: [history, run, report]

default:
  image: python:3.12

# Shards split the cases by past durations, so they must all see the same history: it is restored once.
history:
  stage: history
  cache:
    key: gpucompat-history
    paths: [history/]
    policy: pull
  script:
    - mkdir -p history && touch history/keep
  artifacts:
    paths: [history/]
    expire_in: 1 week

shard:
  stage: run
  # The tags of your GPU runners.
  tags: [gpu]
  parallel: 2
  timeout: 1h
  script:
    - make install
    # Otherwise the cases of a library that did not install would skip, and the night would be green.
    - .venv/bin/gpucompat doctor --require jax,cupy,torch
    - >-
      .venv/bin/gpucompat run --candidate gpu -n auto --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL"
      --out "shards/$CI_NODE_INDEX" --history history --fail-on new
  artifacts:
    when: always
    paths: [shards/]
    expire_in: 1 week

report:
  stage: report
  # Also after a shard has failed or died: the merged report says which one is missing.
  when: always
  # One at a time, so that no pipeline overwrites the cache that another has just added to.
  resource_group: gpucompat-history
  cache:
    key: gpucompat-history
    paths: [history/]
    # Without this, a night with a new failure would be left out of the history.
    when: always
  script:
    - pip install .
    - gpucompat report shards/* --out report --history history --fail-on new
  artifacts:
    when: always
    paths: [report/]
    reports:
      junit: report/junit.xml
