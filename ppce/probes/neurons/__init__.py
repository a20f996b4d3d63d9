"""Which neurons hold a property: sparse probes, rankings and ablation."""
