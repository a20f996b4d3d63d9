"""Probes, one a module, and the training loop that they share with the BiLSTM."""
