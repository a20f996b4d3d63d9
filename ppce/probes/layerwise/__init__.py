"""`ppce.probe` and `ppce.fit_probe`: from a user's labels to a choice and its p-value.

labels.py checks the labels and splits them, and folds.py makes folds where they are few. fits.py
fits one layer and method, with one of solvers.py. search.py tries them all, and hands their
scores to `ppce.evaluation.choose`. fitted.py has the probe that is taken away.
"""
