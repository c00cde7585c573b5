#!/bin/sh
# With no argument, serves TLS to clients that have a certificate. With an address, calls it.
# The server starts afresh for each client, and so reads the pod's files again.
export LD_LIBRARY_PATH=/node/openssl
tls() { /node/openssl/openssl "$@" -cert /tls/own.pem -CAfile /tls/ca.pem -verify_return_error; }

if [ $# = 0 ]; then
  while true; do tls s_server -accept 8443 -naccept 1 -Verify 1 -www; done
fi
printf 'GET / HTTP/1.0\r\n\r\n' | tls s_client -connect "$1:8443" -verify_hostname default.mesh.svc -quiet
