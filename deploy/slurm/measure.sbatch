#!/usr/bin/env bash
# Measures the node that it lands on, and writes FOLDER/NODE.jsonl. It needs no privilege.
# Usage: sbatch --nodelist NODE measure.sbatch FOLDER [ARGUMENT OF `spectax run` ...]
#SBATCH --job-name=spectax
#SBATCH --nodes=1
#SBATCH --ntasks=2
#SBATCH --time=30
#SBATCH --output=spectax-%N-%j.out
# A second start would find the file of the first.
#SBATCH --no-requeue
set -euo pipefail
folder=${1:?give a folder on shared storage, and then any arguments of spectax run}
shift
node=${SLURMD_NODENAME:?start this with sbatch}

fail() { echo "$node: $*" >&2 && exit 1; }

command -v spectax >/dev/null || fail "spectax is not in PATH here: put it on shared storage"
# spectax keeps to the CPUs that it may run on, which are the job's only if Slurm binds it.
allowed=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
# On a node that schedules cores, Slurm counts a core as one CPU and binds the job to all its threads.
threads=$(LC_ALL=C lscpu | sed -n 's/^ *Thread(s) per core: *//p' | sort -n | tail -1)
counted=$(sinfo --noheader --Node --nodes "$node" --format %c | tail -1)
[ $((counted * threads)) -le "$(nproc --all)" ] || threads=1
[ "$allowed" -le $((SLURM_CPUS_ON_NODE * ${threads:-1})) ] ||
    fail "the job has $SLURM_CPUS_ON_NODE of $allowed CPUs, but is not bound to them: give sbatch --exclusive"
mkdir -p "$folder"

# Slurm kills all that is left of a job, so spectax's own clean-up process could come too late.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 143' TERM
SPECTAX_HOSTNAME=$node spectax run --output "$folder/$node.jsonl" "$@"
