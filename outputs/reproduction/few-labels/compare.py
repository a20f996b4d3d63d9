"""With 300 labels, does `ppce.fit_probe` beat scikit-learn's default on the last layer?

    python outputs/reproduction/few-labels/compare.py path/to/banking_data/train.csv

Each draw labels 300 texts at random. All the task's other texts are fresh: they only score the two
finished probes. The scores go to scores.csv, beside this file, and their means are printed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import ppce

MODELS = ["distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]
LABELS, DRAWS, INTENTS = 300, 8, 10


def tasks(banking_file: str) -> dict[str, pd.DataFrame]:
    """Banking77's commonest intents, and the whole sentences of SST-2, which are its dev set."""
    banking = pd.read_csv(banking_file).rename(columns={"category": "label"})
    commonest = banking["label"].value_counts().sort_index().nlargest(INTENTS).index
    sst2 = ppce.read_labelled("sst2-sample")
    return {
        "banking77": banking[banking["label"].isin(commonest)].drop_duplicates("text"),
        "sst2": pd.DataFrame({"text": sst2.texts, "label": sst2.labels})[sst2.split == "test"],
    }


def one_draw(states: ppce.States, table: pd.DataFrame, draw: int) -> dict[str, object]:
    def part(rows: np.ndarray) -> tuple[ppce.States, np.ndarray]:
        arrays = {layer: states.by_layer[layer][rows] for layer in states.layers}
        return ppce.States.of(arrays, table["text"].iloc[rows]), table["label"].to_numpy()[rows]

    shuffled = np.random.default_rng(draw).permutation(len(table))
    (known, labels), (fresh, truth) = part(shuffled[:LABELS]), part(shuffled[LABELS:])
    choice = ppce.probe(known, labels).attrs["choice"]
    fitted = ppce.fit_probe(known, labels, layer=choice.best.layer, method=choice.best.method)
    peer = LogisticRegression().fit(known.vectors(layer=states.depth), labels)
    return {
        "layer": choice.best.layer,
        "method": choice.best.method,
        "tied": len(choice.tied),
        "fresh_texts": len(truth),
        "scikit_learn": peer.score(fresh.vectors(layer=states.depth), truth),
        "ppce": np.mean(fitted.predict(fresh) == truth),
        "reported": choice.score["value"],
        "ci_low": choice.score["ci_low"],
        "ci_high": choice.score["ci_high"],
    }


def main(banking_file: str) -> None:
    rows = []
    for task, table in tasks(banking_file).items():
        for model in MODELS:
            states = ppce.states(model, table["text"])
            for draw in range(DRAWS):
                about = {"model": model, "task": task, "draw": draw}
                rows.append(about | one_draw(states, table, draw))
    scores = pd.DataFrame(rows)
    scores.to_csv(Path(__file__).with_name("scores.csv"), index=False, float_format="%.4f")

    scores["lead"] = scores["ppce"] - scores["scikit_learn"]
    scores["covered"] = scores["ppce"].between(scores["ci_low"], scores["ci_high"])
    by_case = scores.groupby(["model", "task"])
    means = by_case[["scikit_learn", "ppce", "lead", "reported", "covered"]].mean()
    print(means.assign(error_of_lead=by_case["lead"].sem()).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
