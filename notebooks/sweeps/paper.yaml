# The paper's four figures: 4 models, 13 layers, 5 methods, 6 GLUE tasks and 3 seeds.
# It needs GPUs. Start with: ppce sweep notebooks/sweeps/paper.yaml --dry-run
notebooks:
  - variance:
      parameters:
        compare_with: []
  - lexical
  - glue:
      grid:
        tasks: [sst2, mnli, qnli, rte, mrpc, stsb]
        layers: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
        train_seed: [0, 1, 2]
  - neurons
parameters:
  preset: paper
grid:
  model:
    - google-bert/bert-base-cased
    - FacebookAI/roberta-base
    - xlnet/xlnet-base-cased
    - openai-community/gpt2
extraction_jobs: 8
slurm:
  timeout_min: 240
  gpus_per_node: 1
  cpus_per_task: 8
  mem_gb: 32
