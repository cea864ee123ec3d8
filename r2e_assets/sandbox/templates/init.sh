#!/bin/sh
# The image's entry point. It runs the command that it is given, unless that is only to keep the container alive.
# Then it waits in the command's place, since `sleep` as process 1 would ignore the signal to stop.
case "$*" in
"") ;;
*"sleep infinity") exec "$0" ;;
*) exec "$@" ;;
esac
trap exit TERM INT
while :; do
    sleep infinity &
    wait
done
