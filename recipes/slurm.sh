#!/bin/sh
#SBATCH --job-name=gemb --nodes=2 --ntasks-per-node=8 --time=08:00:00 --requeue
# sbatch slurm.sh RECIPES EDGES LABELS OUT [VARIABLE=VALUE]..., with all four paths shared.
# Submit it again after the time limit or a lost node: it goes on from its checkpoints.
recipes=$1 edges=$2 labels=$3 out=$4
shift 4
exec make -f "$recipes/mpi.mk" EDGES="$edges" LABELS="$labels" OUT="$out" \
	MPIEXEC='srun --mpi=pmix' "$@"
