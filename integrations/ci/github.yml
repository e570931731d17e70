# Copy this to .github/workflows/confgap.yml, and the scripts beside it to ci/confgap/.
name: confgap

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

# A job that applies must share this group and the cache, or the baseline that it saves is lost.
concurrency:
  group: confgap-history

env:
  TERRAFORM_DIR: terraform # empty if there is none
  PLAYBOOK_DIR: ansible

jobs:
  sweep:
    runs-on: ubuntu-latest # must reach the hosts by SSH
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
      issues: write
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The wrapper would turn the plan's exit code 2 into 0.
      - uses: opentofu/setup-opentofu@v1
        if: env.TERRAFORM_DIR != ''
        with:
          tofu_wrapper: false

      - name: Install confgap
        env:
          CONFGAP_URL: ${{ vars.CONFGAP_URL }}
          CONFGAP_SHA256: ${{ vars.CONFGAP_SHA256 }}
        run: |
          sh ci/confgap/install.sh "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      # Any workflow of this repository can read its caches, also one from a fork's pull request.
      - name: Restore the history
        id: history
        uses: actions/cache/restore@v4
        with:
          path: .confgap
          key: confgap-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: confgap-history-

      - name: Plan and scan
        id: sweep
        env: # add the credentials of your cloud and state here
          CONFGAP_HISTORY: ${{ secrets.CONFGAP_HISTORY || '.confgap/history.db' }}
          CONFGAP_HISTORY_KEY: ${{ secrets.CONFGAP_HISTORY_KEY }}
          SSH_PRIVATE_KEY: ${{ secrets.SSH_PRIVATE_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
          VAULT_PASSWORD: ${{ secrets.VAULT_PASSWORD }}
        run: sh ci/confgap/sweep.sh

      - name: Save the history
        if: always() && steps.history.outcome == 'success' && hashFiles('.confgap/*') != ''
        uses: actions/cache/save@v4
        with:
          path: .confgap
          key: confgap-history-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Write the job summary
        if: ${{ !cancelled() && hashFiles('confgap-reports/summary.md') != '' }}
        run: cat confgap-reports/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the reports
        if: ${{ !cancelled() && steps.sweep.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: confgap-reports
          path: confgap-reports

      # A private repository needs code scanning to be enabled; remove this step otherwise.
      - name: Upload SARIF
        if: ${{ !cancelled() && hashFiles('confgap-reports/scan.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: confgap-reports/scan.sarif
          category: confgap

      - name: Open, update or close the issue
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          RUN_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: sh ci/confgap/issue.sh
