#!/bin/sh
#SBATCH --job-name=gemb --nodes=2 --ntasks-per-node=8 --time=08:00:00 --requeue
# sbatch slurm.sh RECIPES EDGES LABELS OUT, with all four on a shared file system.
# Submit it again after the time limit or a lost node: it goes on from its checkpoints.
exec make -f "$1/mpi.mk" EDGES="$2" LABELS="$3" OUT="$4" MPIEXEC='srun --mpi=pmix'
