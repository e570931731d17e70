# Merge this into bitbucket-pipelines.yml, copy the scripts beside it to ci/confgap/, and schedule
# the pipeline `confgap`. Set the variables that install.sh and sweep.sh list, as secured ones.
#
# Bitbucket never updates a cache and drops it after a week, so a history cannot be kept in one.
# CONFGAP_HISTORY must be a PostgreSQL URL, or a lasting path on a runner of your own.
pipelines:
  custom:
    confgap:
      - step:
          name: Check for drift
          image: buildpack-deps:stable-curl # for a plan, use an image that also has tofu
          max-time: 30
          script:
            - sh ci/confgap/install.sh "$PWD/.confgap-bin"
            - PATH="$PWD/.confgap-bin:$PATH" PLAYBOOK_DIR=ansible sh ci/confgap/sweep.sh
          after-script:
            - mkdir -p test-results
            - cp confgap-reports/scan.xml test-results/confgap.xml
          artifacts:
            upload:
              - name: confgap-reports
                type: scoped
                capture-on: always
                paths:
                  - confgap-reports/**
