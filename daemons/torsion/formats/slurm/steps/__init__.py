"""srun's steps: what is asked for, the tasks that result, and how they end."""
