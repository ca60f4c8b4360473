"""Shell scripts that each do a fixed amount of work, for the benchmarks of `spectax estimate`.

A script takes a size in thousandths of the full one, and runs in a scratch folder of its own. The
servers that they start listen on a Unix socket or on loopback only, and end with the script.
"""

import glob
import os
from pathlib import Path

from common import output

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")
# PostgreSQL refuses to run as root.
UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"][
    : 4 * (os.getuid() == 0)
]
SERVER = f"{POSTGRES}/postgres -c listen_addresses= -c fsync=off -c autovacuum=off"
PGBENCH = f"{POSTGRES}/pgbench --no-vacuum --username=bench"

PROLOGUE = """set -eu
assets=$(dirname "$0") size=$1 server=
work=$(mktemp -d)
trap '[ -z "$server" ] || { kill "$server"; wait "$server" || :; }; rm -rf "$work"' EXIT
cd "$work"
"""

DATABASE = f"""as=
cp -r "$assets/cluster" data
if [ "$(id -u)" = 0 ]; then
    as="setpriv --reuid=65534 --regid=65534 --clear-groups"
    chown -R 65534 .
fi
$as {SERVER} -D data -k "$work" 2>log &
server=$!
until {POSTGRES}/pg_isready -q -h "$work" -U bench; do kill -0 $server; sleep 0.02; done
"""

PROXY = """port=$((20000 + $$ % 10000))
cat >config <<END
defaults
    mode http
    timeout connect 60s
    timeout client 60s
    timeout server 60s
listen front
    bind 127.0.0.1:$port
    server back unix@$work/back
frontend back
    bind unix@$work/back
    http-request return status 200
END
haproxy -db -q -f config &
server=$!
until [ -S back ]; do kill -0 $server; sleep 0.02; done
curl -sSf --noproxy '*' --retry 5 --retry-connrefused "http://127.0.0.1:$port/[1-$((size * 10))]"
"""

SCRIPTS = {
    "pgbench-read": DATABASE + f'{PGBENCH} -h "$work" -S -t $((size * 20)) postgres',
    "pgbench-write": DATABASE + f'{PGBENCH} -h "$work" -t $((size * 3)) postgres',
    "haproxy": PROXY,
    "build": 'for _ in $(seq $((size / 100 + 1))); do cc -O1 -o out "$assets/program.c"; done',
    "copy-bytes": "dd if=/dev/zero of=/dev/null bs=1 count=$((size * 1000)) status=none",
    "copy-pipe": "dd if=/dev/zero bs=512 count=$((size * 300)) status=none | wc -c",
    "shell-read": "seq $((size * 100)) | while read -r _; do :; done",
    "spawn": 'for _ in $(seq "$size"); do /bin/true; done',
    "python-stat": """python3 -S -c "import os
for _ in range($size * 300): os.stat('.')" """,
    "compress": "seq $((size * 2000)) | gzip | wc -c",
}


def cluster(folder: Path) -> Path:
    """A PostgreSQL data folder with pgbench's tables, whose user is `bench`."""
    folder.chmod(0o777)
    data, place = folder / "cluster", str(folder)
    tool = [*UNPRIVILEGED, "env", "-C", "/"]
    output(*tool, f"{POSTGRES}/initdb", "-N", "-U", "bench", "--wal-segsize=1", str(data))
    control = [*tool, f"{POSTGRES}/pg_ctl", "-D", str(data), "-l", f"{place}/log"]
    output(*control, "-o", f"-c listen_addresses= -c max_wal_size=8MB -k {place}", "start")
    try:
        output(f"{POSTGRES}/pgbench", "-i", "-h", place, "-U", "bench", "postgres")
    finally:
        output(*control, "stop")
    return data


def write_scripts(folder: Path) -> dict[str, str]:
    """Each workload's script, written into folder with what it needs."""
    cluster(folder)
    functions = (f'int f{n}(int x) {{ return printf("%d", x * {n}); }}\n' for n in range(50))
    (folder / "program.c").write_text(f"#include <stdio.h>\n{''.join(functions)}int main() {{}}\n")
    for name, script in SCRIPTS.items():
        (folder / f"{name}.sh").write_text(f"{PROLOGUE}{script}\n")
    return {name: str(folder / f"{name}.sh") for name in SCRIPTS}
