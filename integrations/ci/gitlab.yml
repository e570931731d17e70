# Include this from .gitlab-ci.yml, copy the scripts beside it to ci/confgap/, and add a pipeline
# schedule. Set the variables that install.sh and sweep.sh list, as protected ones.
confgap:
  image: buildpack-deps:stable-curl # for a plan, use an image that also has tofu
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 30m
  # A job that applies must share this group and the cache, or the baseline that it saves is lost.
  resource_group: confgap-history
  variables:
    CONFGAP_HISTORY: .confgap/history.db
    PLAYBOOK_DIR: ansible
  # Any job on a protected branch can read this cache, and so can whoever runs the runner.
  cache:
    key: confgap-history
    paths:
      - .confgap/
    when: always
  script:
    - sh ci/confgap/install.sh "$PWD/.confgap-bin"
    - PATH="$PWD/.confgap-bin:$PATH" sh ci/confgap/sweep.sh
  artifacts:
    when: always
    access: developer
    expire_in: 30 days
    paths:
      - confgap-reports/
    reports:
      junit: confgap-reports/scan.xml
