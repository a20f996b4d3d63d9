"""The parameters of a notebook that declares no `Settings`. Release 0.1 typed them by name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ppce._compat.presets import preset_values
from ppce.data.numbers import numbers_in
from ppce.errors import InputError
from ppce.notebook import types
from ppce.notebook.settings import Parameter, Settings
from ppce.postprocess.methods import check_follows_from_sums


def _range(text: str) -> str:
    numbers = numbers_in(text)
    return f"{numbers[0]}..{numbers[-1]}"


def _all(annotation: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), annotation)


def _any_number_of(annotation: Any) -> Any:
    return Annotated[list[annotation], AfterValidator(lambda items: list(dict.fromkeys(items)))]


# These mean the same in anyone's notebook.
_GENERAL = {
    **_all(types.Model, "model tokenizer"),
    **_all(types.Names, "corpus benchmarks"),
    **_all(str, "revision device"),
    **_all(bool, "bos trust_remote_code case_sensitive lowercase"),
    **_all(types.Count, "min_contexts max_contexts"),
    "compare_with": _any_number_of(types.Model),
    "preset": types.Preset,
    "pooling": types.Pooling,
    "dtype": types.Dtype,
    "language": types.Language,
    "segmenter": types.Segmenter,
    "layers": types.Layers,
    "methods": types.Methods,
    "probes": types.Probes,
    "fit_on": Literal["occurrences", "words"],
    "seed": types.Index,
    "train_seed": types.Several[types.Index],
}
# A user's own notebook may mean something else by these.
_PARTICULAR = {
    **_all(str, "word treebank text text_column label_column split_column answer runs"),
    **_all(bool, "attention export_activations untrained complexity cumulative evidence pruning"),
    **_all(types.Count, "vocabulary_size max_length hidden_size lstm_layers epochs batch_size"),
    **_all(types.Count, "rank examples facts rounds"),
    **_all(types.Index, "focus_layer resamples"),
    **_all(types.Names, "tasks activations data"),
    **_all(types.Positive, "learning_rate mix_speed"),
    **_all(types.NonNegative, "clip l1 l2"),
    "base": types.Model,
    "baselines": _any_number_of(str),
    "ranks": _any_number_of(types.Count),
    "ranges": types.Several[Annotated[str, AfterValidator(_range)]],
    "alpha": types.Several[types.NonNegative],
    "sentences": Annotated[int, Field(ge=2)],
    "keep": Annotated[float, Field(gt=0, lt=1)],
    "neuron": Annotated[list[types.Index], Field(min_length=2, max_length=2)],
    "missing": Literal["skip", "mean"],
    "analogy": Literal["3cosadd", "3cosmul"],
    "tags": Literal["upos", "xpos"],
    "target": Literal["auto", "classes", "numbers"],
    "metric": Literal["accuracy", "macro_f1", "f1", "rmse", "r2"],
    "objective": Literal["pos", "morphology", "dependency-label"],
}
NOTEBOOKS = {
    *("01_variance", "02_extraction", "03_normalization", "04_lexical", "05_glue", "06_neurons"),
    *("07_your_data", "11_probing", "12_edge_probing", "13_structural_probe", "14_numeracy"),
    *("15_factual_knowledge", "16_attention", "17_saliency", "18_probe_objective"),
    *("90_summary", "91_benchmark"),
}


def _type_of(notebook: str, name: str, value: Any, own_type: Any) -> Any:
    if name in _GENERAL or (name in _PARTICULAR and notebook in NOTEBOOKS):
        return (_GENERAL | _PARTICULAR)[name]
    if name not in _PARTICULAR or value is None:
        return _PARTICULAR.get(name, own_type)
    try:
        parsed = types.parse(name, _PARTICULAR[name], value)
    except InputError:
        return own_type
    is_one_number = name == "alpha" and len(parsed) == 1 and not isinstance(value, list)
    return own_type if is_one_number else _PARTICULAR[name]


def of_command(notebook: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
    """With the text of a command line or a grid for some of the parameters."""
    values = {**defaults, **given}
    own_types = {name: types.type_like(defaults[name]) for name in given}
    return _settings(notebook, values, own_types, fills="preset" in values)


def resolve(notebook: str, parameters: Mapping[str, Any]) -> Settings:
    return _settings(notebook, dict(parameters), {}, fills=True)


def _settings(
    notebook: str, values: dict[str, Any], own_types: dict[str, Any], *, fills: bool
) -> Settings:
    """With `fills`, a parameter that is None takes the preset's value."""
    preset = types.parse("preset", types.Preset, values.get("preset") or "quick")
    language = types.parse("language", types.Language, values.get("language") or "en")
    of_preset = preset_values(notebook, preset, language) if fills else {}
    declared = {
        name: Parameter(
            _type_of(notebook, name, value, own_types.get(name, Any)), of_preset.get(name)
        )
        for name, value in values.items()
    }
    settings = Settings(values, declared)
    if fills:
        _check_together(settings)
    return settings


def _check_together(settings: Settings) -> None:
    settings.sampling  # noqa: B018  It checks the numbers of contexts.
    if getattr(settings, "fit_on", None) == "occurrences":
        for method in getattr(settings, "methods", {}).values():
            if isinstance(method, str):
                check_follows_from_sums(method)
    if getattr(settings, "benchmarks", []) is None:
        raise InputError(
            f"The built-in benchmarks are English. For language {settings.language}, name your "
            "own files in benchmarks."
        )
    if getattr(settings, "activations", None):
        if getattr(settings, "text", None):
            raise InputError("text needs a model to read it. Leave out text or activations.")
        # No model is run, so the results must not carry one's name.
        settings.model = Path(settings.activations[0]).name
