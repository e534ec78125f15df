#!/bin/sh
#SBATCH --job-name=gemb --nodes=2 --ntasks-per-node=8 --mem=16G --time=08:00:00 --requeue
#SBATCH --signal=B:TERM@600
# To train on GPUs, take one # from the next line, and ask for as many as a node has tasks.
##SBATCH --gres=gpu:1
# sbatch slurm.sh RECIPES EDGES LABELS OUT [VARIABLE=VALUE]..., with all four paths shared.
# Ten minutes before the time limit it makes a checkpoint and stops. Submit it again then, or
# after a lost node: it goes on from its checkpoints.
recipes=$1 edges=$2 labels=$3 out=$4
shift 4
make -f "$recipes/mpi.mk" EDGES="$edges" LABELS="$labels" OUT="$out" \
	MPIEXEC='srun --mpi=pmix' "$@" &
make=$!

# Slurm signals only this shell. make passes the signal on to its command. But srun may take one
# as an order to kill its ranks, so those get theirs from scancel, and make ends when they do.
stop() {
	if squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format=%i | grep -qE '\.[0-9]+ *$'; then
		scancel --signal=TERM "$SLURM_JOB_ID"
	else
		kill -TERM "$make"
	fi
	wait "$make"
	exit 143
}
trap stop TERM
wait "$make"
