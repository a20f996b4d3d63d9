# Remakes this folder's runs. From the repository's root:
#   ppce sweep outputs/reproduction/follow-ups/grid.yaml --jobs 2 --out outputs/remade/follow-ups
named_by: model
notebooks:
  # How much of the distance to the paper's lexical scores comes from its rules?
  - lexical:
      named_by: [lowercase, missing]
      parameters:
        preset: standard
        methods: &of_the_papers_tables [raw, zscore, abtt-literal]
        case_sensitive: true
        lowercase: true
      grid:
        missing: [skip, mean]
  # Which BERT did the paper use?
  - lexical:
      named_by: [lowercase, missing]
      parameters:
        model: google-bert/bert-base-uncased
        preset: standard
        layers: 0
        methods: *of_the_papers_tables
        case_sensitive: true
        lowercase: true
        missing: mean
  # Does the advice hold for newer models' words? BERT and GPT-2 are there to compare with.
  - lexical:
      parameters:
        preset: standard
        vocabulary: &similarity [men, ws353, ws353-rel, ws353-sim, simlex999, rg65, mturk287]
        benchmarks: *similarity
        sampling: dense
        methods: &of_the_papers_figure [raw, zscore, abtt, abtt+zscore, minmax, ulen]
      grid: &old_and_new
        model:
          - google-bert/bert-base-cased
          - openai-community/gpt2
          - answerdotai/ModernBERT-base
          - HuggingFaceTB/SmolLM2-135M-Instruct
          - EleutherAI/pythia-160m
  # And for their sentences?
  - sentences:
      grid: *old_and_new
  # Do sentences' first words spoil GPT-2's vectors? With `bos`, a special token comes first.
  - lexical:
      named_by: bos
      parameters:
        model: openai-community/gpt2
        bos: true
        preset: standard
        vocabulary: *similarity
        benchmarks: *similarity
        sampling: dense
        methods: *of_the_papers_figure
  # The paper's Figure 4 for the MLPs' neurons. `keep` gives as many top neurons as the main run has.
  - neurons:
      named_by: site
      parameters:
        model: google-bert/bert-base-cased
        site: mlp
        sentences: 400
        keep: 0.01354
        train_seed: 0
        text: In July we sailed to Barcelona and bought three very old books there .
  # GLUE's other tasks, with a classifier that has no attention and stops early.
  - glue:
      named_by: tasks
      parameters:
        tasks: mrpc
        max_contexts: 5
        epochs: 12
        layers: [0, 7, 12]
        methods: [raw, zscore, abtt]
      grid:
        model: &three [google-bert/bert-base-cased, FacebookAI/roberta-base, openai-community/gpt2]
  - glue:
      named_by: tasks
      parameters: {max_contexts: 5, epochs: 12, layers: 12, training_rows: 3000}
      grid:
        model: *three
        tasks: [rte, mnli]
  - glue:
      named_by: tasks
      parameters: {max_contexts: 5, epochs: 12, layers: 12, training_rows: 10475, tasks: qnli}
      grid:
        model: *three
  # Dense sampling against uniform, on the similarity sets other than Rare Words.
  - extraction:
      named_by: sampling
      parameters:
        preset: standard
        vocabulary: *similarity
        benchmarks: *similarity
        sampling: dense
        check_seeds: [0, 1, 2]
        layers: [4, 8]
  # Its times count only if nothing else runs beside it.
  - benchmark:
      parameters: {preset: standard, sentences: 128}
