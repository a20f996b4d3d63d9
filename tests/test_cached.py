"""`cached` and `fingerprint`, on code as a notebook holds it."""

import os
import subprocess
import sys
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ppce
from ppce.cache import cached, fingerprint
from ppce.cache.sealed_arrays import sealed
from ppce.postprocess import transformer
from ppce.support.files import cache_root
from ppce.support.storage import DamagedFileError

CELL = '''
import numpy as np
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

SCALE = 2
weights = np.arange(3.0)
settings = SimpleNamespace(seed=0, colour="red")

@dataclass
class Probe:
    """A probe."""
    bias: float = 0.5

    @property
    def shift(self):
        return self.bias + 10

@cache
def helper(x, power=1):
    return x ** power if x < 5 else helper(x - 1)

def plot():
    return "a line"

def score(x):
    """The score."""
    print("computed")  # Shows a miss.
    kept = [helper(x) for name in ("a", "z") if name in {"a", "b", "c"}]
    return float(kept[0] * SCALE + weights.sum() + Probe().shift + settings.seed)
'''


def run_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* SCALE", "/ SCALE"),
        ("SCALE = 2", "SCALE = 3"),
        ("arange(3.0)", "arange(4.0)"),
        ("seed=0", "seed=1"),
        ("= 0.5", "= 0.25"),
        ("+ 10", "+ 11"),
        ("power=1", "power=2"),
        ("x ** power", "x * 7"),
    ],
)
def test_an_edit_to_anything_that_a_function_uses_gives_a_new_result(old, new):
    first = cached(run_cell(CELL)["score"])(3)
    edited = run_cell(CELL.replace(old, new))["score"]
    assert cached(edited)(3) == edited(3) != first


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The score.", "Another\n    docstring."),
        ('    """The score."""\n', ""),
        ("A probe.", "Mine."),
        ("# Shows a miss.", "\n\n    # A comment."),
        ("a line", "a bar"),
        ("red", "blue"),
    ],
)
def test_other_edits_cost_nothing(old, new, capsys):
    assert cached(run_cell(CELL)["score"])(3) == cached(run_cell(CELL.replace(old, new))["score"])(
        3
    )
    assert capsys.readouterr().out == "computed\n"


def test_defaults_are_bound_and_the_device_does_not_count(capsys):
    @cached
    def add(x, y=1, *, device=None, **more):
        print("computed")
        return x + y + sum(more.values())

    assert [add(1), add(1, 1), add(y=1, x=1, device="cuda")] == [2, 2, 2]
    assert [add(1, a=1, b=2), add(1, b=2, a=1), add(1.0)] == [5, 5, 2.0]
    assert capsys.readouterr().out.count("computed") == 3


def test_closures_and_arrays_changed_in_place_count():
    values = np.zeros(3)
    total = cached(lambda: values.sum())
    assert total() == 0
    values[0] = 4
    assert total() == 4
    apply = cached(lambda first, second: first(second(1)))
    one, two = (lambda x: x + 1), (lambda x: x * 3)
    assert (apply(one, two), apply(two, one)) == (4, 6)


@pytest.mark.parametrize(
    "body",
    [
        "return mine.value()",
        "return getattr(mine, 'value')()",
        "import mine as own; return own.value()",
        "from mine import value; return [value() for _ in 'a'][0]",
    ],
)
def test_a_users_module_counts_by_its_code(body, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", module := ModuleType("mine"))
    function = run_cell(f"import mine\ndef f(): {body}")["f"]
    exec("def value(): return 1", vars(module))
    assert cached(function)() == 1
    exec("def value(): return 2", vars(module))
    assert cached(function)() == 2


def test_an_edited_method_of_the_package_gives_a_new_result(monkeypatch):
    scaled = cached(lambda x: ppce.postprocessor("zscore").fit_transform(x))
    assert scaled([[1.0], [3.0]]).tolist() == [[-1], [1]]
    monkeypatch.setattr(transformer, "fit_chain", lambda *_, **__: [])
    assert scaled([[1.0], [3.0]]).tolist() == [[1], [3]]


def test_keys_hold_across_processes_and_a_hit_imports_no_torch(tmp_path):
    script = CELL + textwrap.dedent("""
        import sys, pandas, sklearn.linear_model
        from ppce.cache import fingerprint

        def device():
            from ppce.support.devices import choose_device
            return choose_device("cpu")

        data = [{"a", "b", ("c", 1)}, pandas.DataFrame({"a": ["x"]}), sklearn.linear_model.Ridge()]
        print(fingerprint(score, device, data), "torch" in sys.modules)
    """)
    outputs = []
    for seed in "12":
        (folder := tmp_path / seed).mkdir()
        (folder / f"script{seed}.py").write_text(script)
        command, env = [sys.executable, f"script{seed}.py"], os.environ | {"PYTHONHASHSEED": seed}
        outputs.append(subprocess.check_output(command, cwd=folder, env=env, text=True).split())
    assert outputs == [[outputs[0][0], "False"]] * 2


def test_different_values_have_different_fingerprints():
    def values():
        X, y = np.array([[0.0], [1.0]]), [0, 1]
        frame = pd.DataFrame({"a": [1, 2]})
        return [
            *(1, 1.0, True, "1", b"1", None, [1], (1,), {1}, {1: None}, np.int64(1), range(1)),
            *({"a": 1, "b": 2}, {"b": 2, "a": 1}, X, X.T, X[::-1], X.astype("f4"), np.sin, np.cos),
            *(frame, frame[::-1], frame.rename(columns={"a": "b"}), frame.astype("Int64")),
            *(LogisticRegression(), LogisticRegression(C=2), LogisticRegression().fit(X, y)),
            *(make_pipeline(ppce.postprocessor(name)) for name in ("zscore", "ulen")),
            *(torch.zeros(2), torch.ones(2), torch.ones(2).bfloat16(), Pair(1, 2), (1, 2)),
            *(np.ma.array([1], mask=[mask]) for mask in (True, False)),
        ]

    keys = list(map(fingerprint, values()))
    assert len(set(keys)) == len(keys)
    assert list(map(fingerprint, values())) == keys


def test_a_view_of_a_large_cached_array_has_its_own_key():
    array = sealed(np.arange(640_000.0).reshape(800, 800), identity="an entry")
    views = [array, array[::-1], array.T, array[:400], array[400:], array[::2], array.reshape(-1)]
    assert len(set(map(fingerprint, views))) == len(views)
    assert fingerprint(array[:]) == fingerprint(array)
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True


@pytest.mark.parametrize(
    "named",
    [
        "data/x.csv",
        Path("~/data/x.csv"),
        "~/data/x.csv",
        "data",
        Path("~/data"),
        "data/*.csv",
        ".",
        ["data"],
        ("dev", "data/"),
        {"train": "data/x.csv"},
        {"sets": {"folder": "data", "name": "mine"}},
        {"data/x.csv": 0.5},
        SimpleNamespace(file="data/x.csv"),
    ],
    ids=str,
)
def test_a_file_counts_by_its_content_however_it_is_named(named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FILE", "data/x.csv")  # So that only the argument names it.
    (tmp_path / "data").mkdir()

    @cached
    def read(_named):
        print("computed")
        return np.loadtxt(os.environ["FILE"])

    for number in (1, 2):
        (tmp_path / "data/x.csv").write_text(str(number))
        assert read(named) == read(named) == number
    assert capsys.readouterr().out == "computed\n" * 2


@pytest.mark.parametrize(
    "cell", ["def f(): return open('x.csv').read()", "N = 'x.csv'\ndef f(): return open(N).read()"]
)
def test_a_file_that_the_code_names_counts_too(cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for content in "ab":
        (tmp_path / "x.csv").write_text(content)
        assert cached(run_cell(cell)["f"])() == content


def test_the_words_of_a_text_are_no_folders(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outputs").mkdir()
    count = cached(lambda sentences, separator: print("computed"))
    for content in "ab":
        (tmp_path / "outputs/report.html").write_text(content)
        count([["Its", "outputs", "/", "~", "."]], "/")
    assert capsys.readouterr().out == "computed\n"


def test_a_device_that_is_no_processor_counts():
    sales = cached(lambda device: device)
    assert [sales("phone"), sales("tablet"), sales(0), sales(1)] == ["phone", "tablet", 0, 1]


def test_a_warning_belongs_to_the_result(capsys):
    @cached
    def fit(steps):
        print("computed")
        return LogisticRegression(max_iter=steps).fit([[0], [9], [20]], [0, 1, 1]).coef_

    outer = cached(lambda steps: fit(steps))
    with warnings.catch_warnings(action="ignore"):  # Whoever computes it may not be listening.
        fit(1)
    for function in (fit, outer, outer):
        with pytest.warns(ConvergenceWarning) as raised:
            function(1)
        assert len(raised) == 1
    with warnings.catch_warnings(action="error"):
        fit(100)
    assert capsys.readouterr().out == "computed\n" * 2


class Pair(NamedTuple):
    left: object
    right: object


@dataclass(frozen=True)
class Record:
    pair: Pair


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.one_of(
        st.lists(inner),
        st.tuples(inner, inner),
        st.dictionaries(st.integers() | st.text(), inner),
        st.builds(Record, st.builds(Pair, inner, inner)),
    ),
    max_leaves=8,
)


@given(_VALUES)
def test_a_result_comes_back_as_it_was(value):
    assert repr(cached(lambda x: x)(value)) == repr(value)


def test_arrays_and_tables_come_back_as_they_were():
    same = cached(lambda x: x)
    arrays = [np.eye(3)[:, :2].T, np.array(["a", "bc"]), np.empty((0, 2)), np.array(True)]
    for array in [*arrays, np.array([None, "a"])]:
        np.testing.assert_array_equal(same(array), array, strict=True)
        assert not same(array).flags.writeable
    assert repr(same(np.float32(0.5))) == "np.float32(0.5)"
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "layer": pd.array([2**60 + 1, None], "Int64"),
            "mixed": [[1], "b"],
            "kind": pd.Categorical(["y", "x"], ["y", "x"], ordered=True),
            3: [0.5, np.nan],
        }
    )
    for table in (frame, frame[:0], frame.set_index(["text", "kind"]), frame[[3]].T):
        pd.testing.assert_frame_equal(same(table), table)
    pd.testing.assert_series_equal(same(frame["text"]), frame["text"])
    edited = same(frame)
    edited.loc[0, 3] = 7
    assert same(frame).loc[0, 3] == 0.5


def test_what_can_not_be_keyed_or_stored_is_computed_each_time():
    draw, rng = cached(lambda rng: rng.random()), np.random.default_rng(0)
    with pytest.warns(UserWarning, match="computed each time: it uses a Generator"):
        assert [draw(rng), draw(rng)] == np.random.default_rng(0).random(2).tolist()
    with pytest.warns(UserWarning, match="computed each time"):
        assert cached(lambda rng, checkpoint=None: checkpoint.exists())(rng) is False
    with pytest.warns(UserWarning, match="holds a LogisticRegression"):
        assert cached(lambda: LogisticRegression(C=3))().C == 3
    assert not list(cache_root().rglob("*.safetensors"))


def test_a_checkpoint_is_supplied_resumed_and_removed():
    @cached
    def train(checkpoint=None):
        if not checkpoint.exists():
            checkpoint.write_text("half")
            raise KeyboardInterrupt
        if checkpoint.read_text() != "half":
            raise DamagedFileError
        return "resumed"

    with pytest.raises(KeyboardInterrupt):
        train()
    (file,) = cache_root().rglob("*.checkpoint")
    file.write_text("damaged")
    with pytest.raises(KeyboardInterrupt):
        train()
    assert (train(), file.exists()) == ("resumed", False)


def test_a_checkpoint_that_the_caller_names_is_an_ordinary_argument():
    name = cached(lambda checkpoint: checkpoint)
    assert [name("bert"), name("gpt2")] == ["bert", "gpt2"]


def test_a_file_named_in_a_list_counts_by_its_content(tmp_path):
    @cached
    def sizes(names):
        return [os.stat(name).st_size for name in names]  # noqa: PTH116

    for content in ("a", "abcde"):
        (tmp_path / "a.txt").write_text(content)
        assert sizes([str(tmp_path / "a.txt")]) == [len(content)]
