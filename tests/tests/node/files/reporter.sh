#!/bin/sh
# Reports one evaluation at a time until /data/stop appears, and then writes how many to /data/total.
# Each batch is sent again before the next, so that some resend crosses every restart.
report() {
  batch="{\"sender\": \"reporter\", \"sequence\": $1, \"stats\": [{\"policy\": \"from-a-pod\", \"validationTime\": \"0.003s\"}]}"
  until grpcurl -max-time 5 -cacert /ca/ca.crt -H "authorization: Bearer $(cat /token/token)" \
    -d "$batch" "$AGGREGATOR" purser.stats.v1.StatsService/Report >/dev/null; do
    echo "waiting to send $1"
    sleep 0.3
  done
}

sent=1
report $sent
until [ -e /data/stop ]; do
  sleep 0.3
  report $sent
  sent=$((sent + 1))
  report $sent
done
echo $sent >/data/total
trap exit TERM
sleep 86400 &
wait
