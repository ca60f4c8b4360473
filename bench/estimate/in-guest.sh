#!/bin/sh
# Runs in each guest of `bench/estimate-accuracy guests`: in-guest.sh SPECTAX WORK
# It times four workloads unwatched, and with PTI it also prints what spectax estimates for them.
set -eu
spectax=$1 work=$2
grep -qw pti /proc/cpuinfo && is_mitigated=true || is_mitigated=false

# Prints one line for each figure of the estimate, and zeros where nothing is to be estimated.
estimate() {
    name=$1
    shift
    if $is_mitigated; then
        "$spectax" estimate --configs off,pti-off --format json "$@" >"/tmp/$name.json" 2>/dev/null
        tr -d ' \n' <"/tmp/$name.json" | grep -oE '"(total|saving)":\{[^}]*\}' >/tmp/figures
        { head -1 /tmp/figures && tail -2 /tmp/figures; } | tr -c '0-9.e\n-' ' ' | sed 's/ e / /g'
    else
        printf '0 0 0\n0 0 0\n0 0 0\n'
    fi | for figure in total off pti-off; do
        read -r low best high
        printf "$name $figure %s %s\n" low "$low" best "$best" high "$high"
    done
}

both() {
    name=$1
    shift
    "$work" time "$name" "$@"
    estimate "$name" -- "$@"
}

both empty "$work" empty 100000
both dd dd if=/dev/zero of=/dev/null bs=1 count=40000 status=none
both pingpong "$work" pingpong 8000

redis-server --save '' >/dev/null &
server=$!
until redis-cli ping >/dev/null 2>&1; do sleep 0.2; done
load() { redis-benchmark -q -t get -n "$1" >/dev/null; }
used() { cut -d ' ' -f 1 "/proc/$server/schedstat"; }
load 500
before=$(used)
load 4000
echo "redis seconds $(($(used) - before))e-9"
load 10000000 &
estimate redis --pid "$server" --duration 4s
