# Remakes this folder. From the repository's root:
#   ppce sweep outputs/reproduction/grid.yaml --jobs 2 --out outputs/remade
named_by: model
notebooks:
  # The paper's four figures, on three of its four models.
  - variance:
      parameters: {preset: standard, compare_with: []}
      grid: &models
        model: &three [google-bert/bert-base-cased, FacebookAI/roberta-base, openai-community/gpt2]
  - lexical:
      parameters: {preset: standard}
      grid: *models
  - glue:
      named_by: tasks
      parameters: {max_contexts: 5, epochs: 12, layers: [0, 7, 12], methods: [raw, zscore, abtt]}
      grid:
        model: *three
        tasks: [stsb]
  # On the whole training set, until the dev score stalls.
  - glue:
      named_by: tasks
      parameters: {max_contexts: 5, epochs: 100, layers: 12}
      grid:
        model: *three
        tasks: [sst2]
  # With and without the paper's attention, until the dev score stalls.
  - glue:
      named_by: [tasks, attention]
      parameters:
        tasks: stsb
        layers: 12
        max_contexts: 5
        epochs: 100
        train_seed: [0, 1, 2]
      grid:
        model: *three
        attention: [true, false]
  # The same with attention and with jiant's random vectors for missing words.
  - glue:
      named_by: [tasks, missing, hidden_size]
      parameters:
        tasks: stsb
        layers: 12
        max_contexts: 5
        epochs: 100
        train_seed: [0, 1, 2]
        attention: true
        missing: jiant
      grid:
        model: [google-bert/bert-base-cased, FacebookAI/roberta-base]
  # And with the largest classifier that two cores allow.
  - glue:
      named_by: [tasks, missing, hidden_size]
      parameters:
        tasks: stsb
        layers: 12
        max_contexts: 5
        epochs: 100
        train_seed: 0
        attention: true
        missing: jiant
        hidden_size: 256
        lstm_layers: 2
      grid:
        model: [google-bert/bert-base-cased, FacebookAI/roberta-base]
  - neurons:
      parameters:
        preset: quick
        # In place of EWT's own sentences, some of which are people's e-mail signatures.
        text: In July we sailed to Barcelona and bought three very old books there .
      grid: *models
  # The other notebooks, on their default models unless a grid names others.
  - extraction:
      parameters: {sampling: uniform}
  - normalization:
      parameters: {sampling: uniform}
  - your_data
  - sentences:
      parameters:
        preset: standard
        template: 'This sentence : "{text}" means [MASK] .'
  - sentences:
      parameters: {preset: standard}
      grid:
        model: [openai-community/gpt2, sentence-transformers/all-MiniLM-L6-v2]
  - compare_models
  - probing
  - edge_probing:
      parameters:
        tasks: [pos, constituents, dependencies, entities, srl, coreference, pronouns]
  - structural_probe
  - numeracy
  - factual_knowledge:
      parameters: {preset: standard}
  - attention
  - saliency
  - probe_objective:
      parameters: {preset: standard}
  - decoders:
      grid:
        model: [HuggingFaceTB/SmolLM2-135M-Instruct, EleutherAI/pythia-160m, openai-community/gpt2]
  # The notebook was designed on seed 0's sentences, so others are scored.
  - interventions:
      parameters:
        seed: 1
        layers: all
