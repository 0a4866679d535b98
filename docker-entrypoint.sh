#!/bin/sh
# The image's entry point. Commands that capture get CAP_NET_RAW if the container was given it.
with_net_raw="/opt/hivegate/setpriv --inh-caps +net_raw --ambient-caps +net_raw"
case $1 in
run | doctor) if $with_net_raw true 2>/dev/null; then exec $with_net_raw hivegate "$@"; fi ;;
esac
exec hivegate "$@"
