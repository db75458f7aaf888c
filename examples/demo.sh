#!/bin/sh
# Starts a cluster on this machine, runs the examples on it, and leaves it up.
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
torsion=$(command -v torsion)
part() {
    printf '\n# %s\n' "$1"
}
show() {
    printf '\n$ %s\n' "$*"
    eval "$*"
}
submit() {
    printf '\n$ %s\n' "$*"
    said=$(eval "$*")
    echo "$said"
    id=$(echo "$said" | grep -o '[0-9][0-9]*' | head -n 1)
}

show torsion local up --nodes 3 --np 4
eval "$(torsion local env)"
work=$(mktemp -d "${TMPDIR:-/tmp}/torsion-demo.XXXXXX")
cp "$examples"/*.pbs "$examples/asian_options" "$work"
cd "$work"

part "A Torque script on three nodes"
submit qsub hello.pbs
job wait "$id" >/dev/null
show cat "hello.o$id"

part "An array, and a job that waits for it"
submit qsub squares.pbs
submit qsub -W "'depend=afterok:$said'" sum.pbs
job wait "$id" >/dev/null
show cat "sum.o$id"

part "A sweep with no script: an Asian option's price for ten interest rates"
submit job submit /parametric:0-9 asian_options "'1.0*'"
show job wait "$id"
show job output "$id"
show task view "$id.1.4"

part "Torsion always says why: this job overruns its walltime"
submit qsub -l walltime=1 -- sleep 60
job wait "$id" >/dev/null 2>&1 || true
show qstat
show torsion why "$id"

part "It refuses at once what could never run"
show qsub -l nodes=1:ppn=64 hello.pbs || true

cat <<END

The cluster is still up, and the examples and their output are in $work.
  Use it:       eval "\$($torsion local env)"; echo hostname | qsub; qstat
  Job Manager:  after that, torsion web login prints a link to open in your browser
  Stop it:      $torsion local down
  Read on:      docs/users/user-guide.md; docs/operators/install.md for a real cluster
END
