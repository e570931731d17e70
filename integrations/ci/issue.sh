#!/bin/sh
# Keeps one GitHub issue in step with the last sweep.sh: opened and updated while something is
# wrong, and closed only by a sweep that checked everything and found nothing.
#
#   GH_TOKEN, GH_REPO   as gh reads them
#   RUN_URL             the job's page
#   ISSUE_LABEL         marks the issue; give each fleet its own [confgap]
set -eu
label=${ISSUE_LABEL:-confgap}
reports=confgap-reports
# A job that broke before the sweep has left no status.
status=$(cat "$reports/status" 2> /dev/null || echo 1)
run="[This run](${RUN_URL:?})"

# The search index lags behind, so the issues are listed. Only the job's own are touched.
number=$(gh api --method GET 'repos/{owner}/{repo}/issues' -f state=open -f "labels=$label" \
  -f 'creator=github-actions[bot]' --jq 'map(select(.pull_request | not)) | last | .number // empty')

body() {
  echo "$run has the latest result."
  echo
  cat "$reports/summary.md" 2> /dev/null || echo "The job failed before it could check anything."
}

case $status:$number in
  0:) ;;
  0:*) gh issue close "$number" --comment "$run checked everything and found nothing." ;;
  *:)
    gh label create "$label" --force --description "Found by the scheduled drift check"
    body | gh issue create --title "Drift check: $label needs attention" --label "$label" --body-file -
    ;;
  2:*) body | gh issue edit "$number" --body-file - ;;
  # What was found before may still be there, so the issue keeps its text.
  *) gh issue comment "$number" --body "$run could not check everything, so this stays open." ;;
esac
