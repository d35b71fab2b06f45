#!/usr/bin/env bash
# Give a Kafka principal the rights of one of Handrail's roles. docs/operations.md lists them.
#
#   deploy/kafka-acls.sh host User:checkout --bootstrap-server kafka:9093 --command-config admin.conf
#
# What follows the principal goes to Kafka's kafka-acls.sh, which must be on PATH, or be named by
# KAFKA_ACLS. HANDRAIL_PREFIX is the topics' prefix. A principal may be given several roles.
set -euo pipefail

usage() {
  echo "usage: $0 host|reviewer|worker|auditor|archiver User:NAME [options of kafka-acls.sh]" >&2
  exit 2
}

[ $# -ge 2 ] || usage
role=$1 principal=$2 prefix=${HANDRAIL_PREFIX:-handrail}
shift 2
options=("$@")

# Readers join no group, but their library looks this one up.
groups=(--group "$prefix.reader")
reads=(decisions dead-letters ledger policies keys retained)
writes=()
case $role in
  host) writes=(handoffs tool-calls) ;;
  reviewer) writes=(approvals) ;;
  auditor) reads+=(log) ;;
  archiver)
    reads=(log ledger policies keys retained)
    writes=(log keys retained)
    ;;
  worker)
    groups+=(--group "$prefix")
    reads=(handoffs tool-calls approvals log ledger questions policies keys retained)
    writes=(log ledger questions policies keys decisions dead-letters)
    ;;
  *) usage ;;
esac

allow() {
  local operation=$1 resources=()
  shift
  while [ $# -gt 0 ] && [[ $1 != --* ]]; do
    resources+=(--topic "$prefix.$1")
    shift
  done
  "${KAFKA_ACLS:-kafka-acls.sh}" --add --allow-principal "$principal" --operation "$operation" \
    ${resources[@]+"${resources[@]}"} "$@" ${options[@]+"${options[@]}"}
}

allow Read "${reads[@]}" "${groups[@]}"
if [ "$role" != auditor ]; then
  allow Write "${writes[@]}"
  # From Kafka 2.8 on, the right to write to any topic implies this one.
  allow IdempotentWrite --cluster
fi
if [ "$role" = worker ]; then
  allow DescribeConfigs "${reads[@]}" decisions dead-letters
fi
if [ "$role" = archiver ]; then
  allow Describe --group "$prefix"
  allow Delete log ledger
fi
