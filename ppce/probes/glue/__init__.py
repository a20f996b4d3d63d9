"""The paper's BiLSTM classifier on GLUE."""
