#!/bin/bash
# sbatch docs/train.sbatch --config csg_vit.yaml --data.root DIR
#SBATCH --job-name=grouprw
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=6
#SBATCH --time=04:00:00
#SBATCH --signal=SIGUSR1@90
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job keeps its id, and so its folder.
srun --kill-on-bad-exit=1 python train.py --run_dir "checkpoints/job-$SLURM_JOB_ID" \
    --trainer.num_nodes "$SLURM_NNODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" "$@"
