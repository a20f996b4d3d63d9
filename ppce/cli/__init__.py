"""The ppce command: papermill, sweeps, Slurm and the report."""
