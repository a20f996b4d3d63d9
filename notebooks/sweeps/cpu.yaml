# The same four figures at a size for a laptop: ppce sweep notebooks/sweeps/cpu.yaml --jobs 2
notebooks:
  - variance:
      parameters:
        compare_with: []
  - lexical
  - glue:
      parameters:
        tasks: stsb
      grid:
        train_seed: [0, 1]
  - neurons
parameters:
  preset: quick
grid:
  model: [google-bert/bert-base-cased, openai-community/gpt2]
