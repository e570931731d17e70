#!/bin/bash
# Stands in for GitHub's CLI, as far as issue.sh uses it. The issues are a JSON list in $ISSUES.
set -euo pipefail
: "${GH_TOKEN:?}" "${GH_REPO:?}"
command=$1 target=$2
shift 2
[ "$command" != api ] || { [ "$target $1 $2" = '--method GET repos/{owner}/{repo}/issues' ]; shift 2; }
[[ ${1:--} == -* ]] || { subject=$1; shift; }
declare -A flag
while [ $# != 0 ]; do
  case $1 in
    --force) shift; continue ;;
    -f) flag[${2%%=*}]=${2#*=} ;;
    --body-file) flag[--body]=$(cat "$2") ;;
    --title | --label | --body | --comment | --description | --jq) flag[$1]=$2 ;;
    *) echo "unknown flag: $1" >&2; exit 1 ;;
  esac
  shift 2
done
body=${flag[--body]:-${flag[--comment]:-}}
[ ${#body} -le 65536 ]

# `change FILTER [ARGUMENT...]`, in which `it` is the issue that the command names.
change() {
  local filter="def it: .[] | select(.number == (\$ENV.SUBJECT | tonumber)); $1"
  SUBJECT=${subject:-0} jq --arg body "$body" "${@:2}" "$filter" "$ISSUES" > "$ISSUES.new"
  mv "$ISSUES.new" "$ISSUES"
}

# shellcheck disable=SC2016 # the variables are jq's
case "$command $target" in
  'api --method')
    jq --arg state "${flag[state]}" --arg name "${flag[labels]}" --arg by "${flag[creator]}" \
      'map(select(.state == $state and .label == $name and .creator == $by)) | reverse' "$ISSUES" |
      jq -r "${flag[--jq]}" ;;
  'label create') touch "$ISSUES.$subject" ;;
  'issue create')
    [ -e "$ISSUES.${flag[--label]}" ] && [ -n "${flag[--title]}" ] || exit 1
    change '. + [{number: (length + 1), state: "open", creator: "github-actions[bot]",
      label: $name, body: $body, comments: []}]' --arg name "${flag[--label]}" ;;
  'issue edit') change '(it).body = $body' ;;
  'issue comment') change '(it).comments += [$body]' ;;
  'issue close') change '(it).comments += [$body] | (it).state = "closed"' ;;
  *) echo "unknown command: $command $target" >&2; exit 1 ;;
esac
