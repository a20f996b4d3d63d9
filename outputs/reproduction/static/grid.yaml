# Remakes this folder. It times each system, so run one job at a time. From the repository's root,
# with the peers of docs/static.md installed, and Banking77's two files in banking77/:
#   ppce sweep outputs/reproduction/static/grid.yaml --out outputs/remade
named_by: model
notebooks:
  - static:
      named_by: sentences
      parameters:
        preset: standard
        sentences: 100000
        layers: last
        methods: [raw, zscore, abtt]
        data: [banking77/train.csv, banking77/test.csv]
        label_column: category
        peers: [model2vec, wordllama]
  # The teacher that did best on dev, with more text and all its dimensions.
  - static:
      named_by: sentences
      parameters:
        preset: standard
        model: sentence-transformers/paraphrase-MiniLM-L6-v2
        sentences: 300000
        dim: 384
        sizes: 384
        methods: raw
        dtype: bfloat16
        layers: last
        data: [banking77/train.csv, banking77/test.csv]
        label_column: category
  # Layers and methods, on the excerpt of Wikipedia.
  - static
  - static:
      parameters: {dtype: bfloat16, sizes: 64, peers: [model2vec]}
      grid:
        model:
          - google-bert/bert-base-uncased
          - openai-community/gpt2
          - HuggingFaceTB/SmolLM2-135M-Instruct
