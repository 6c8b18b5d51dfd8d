#!/bin/bash
exec 3<> "/dev/tcp/127.0.0.1/$PORT" && printf 'GET /page.txt HTTP/1.0\r\n\r\n' >&3
if grep -qx "$EXPECTED" <&3; then reward=1; else reward=0; fi
echo "{\"reward\": $reward}" > /logs/verifier/reward.json
