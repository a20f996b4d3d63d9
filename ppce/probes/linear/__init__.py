"""The linear probe for a user's own labels: `ppce.probe` and `ppce.fit_probe`."""
