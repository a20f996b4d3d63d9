# A base model beside its fine-tuned copy, on a cluster. On a login node:
#   ppce sweep notebooks/sweeps/slurm.yaml --fetch
#   ppce sweep notebooks/sweeps/slurm.yaml --slurm
notebooks: [lexical]
parameters:
  preset: standard
grid:
  model: [google-bert/bert-base-cased, dslim/bert-base-NER]
  seed: [0, 1, 2]
extraction_jobs: 4 # Each extraction is split over four jobs, and merged.
slurm:
  timeout_min: 60 # A job that needs longer is requeued, and goes on from its checkpoint.
  cpus_per_task: 8
  mem_gb: 16
  array_parallelism: 32
  # partition: gpu
  # gpus_per_node: 1
  setup:
    - export HF_HUB_OFFLINE=1
