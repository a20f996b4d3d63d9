from ppce.probes.linear.estimators import (  # noqa: F401
    HIDDEN_LAYERS,
    Probe,
    estimator_named,
    named_probes,
    probe_name,
)
