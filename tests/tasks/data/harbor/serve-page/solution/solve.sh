#!/bin/bash
[ "$(id -un)" = nobody ] || exit 1
nohup python3 -m "$SERVER" --bind 127.0.0.1 "$PORT" > /tmp/server.log 2>&1 &
until (echo > "/dev/tcp/127.0.0.1/$PORT") 2> /dev/null; do sleep 0.1; done
