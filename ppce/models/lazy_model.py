"""A language model that loads only if the cache can't answer what is asked of it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ppce.cache import cached, planning
from ppce.data.model_names import canonical_model
from ppce.models.lazy_encoder import ModelFiles
from ppce.support.errors import InputError
from ppce.support.files import PathLike, json_sha256

if TYPE_CHECKING:
    from ppce.models.language_model import LanguageModel


class LazyModel:
    """A masked or causal model with its language-model head, loaded when it is first used.

    A cached function that is given one loads the model only if it has to compute. Inside such a
    function, `model.model` and `model.tokenizer` are the objects of transformers.

    Args:
        model: A Hugging Face id or a folder.
        instead: Advice to add to the error if the model has no language-model head.
        **options: `tokenizer`, `revision`, `device`, `dtype`, `bos` and `trust_remote_code`, as
            for `ppce.Encoder`.

    Example:
        >>> model = LazyModel("bert-base-cased")
        >>> cached(explain)(model, "The river burst its ___ .")
    """

    def __init__(self, model: PathLike, *, instead: str = "", **options: Any) -> None:
        self.name, self.options = canonical_model(model), options
        self._files, self._instead = ModelFiles(self.name, options), instead

    @cached_property
    def loaded(self) -> "LanguageModel":
        from ppce.models.checkpoints import NoHeadError
        from ppce.models.language_model import LanguageModel

        try:
            model = self._files.load(LanguageModel)
        except NoHeadError as error:
            raise InputError(f"{error} Or {self._instead}." if self._instead else error) from None
        self._writes_at_loading = _writes(model)
        return model

    def check(self) -> None:
        """Refuse a model with no head now, before other slow work. A sweep's planning skips it."""
        if not planning.is_on():
            self.causal  # noqa: B018

    def unload(self) -> None:
        """Free the memory. The next use loads the model from its files again."""
        vars(self).pop("loaded", None)

    def __getattr__(self, name: str) -> Any:
        # JupyterLab and `copy` look for private names, which must not cost a loading.
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(name)
        return getattr(self.loaded, name)

    @cached_property
    def causal(self) -> bool:
        return cached(lambda model: bool(model.loaded.causal), kind="encoders")(self)

    @property
    def source(self) -> dict[str, Any]:
        """What is recorded with results."""
        contents = self._found().contents
        return {
            "model": self.name,
            "revision": contents[0] if isinstance(contents[0], str) else None,
            "weights": json_sha256(contents)[:16],
        }

    def _found(self) -> ModelFiles:
        if None in self._files.contents:
            self.loaded  # noqa: B018  It words the failure.
        return self._files

    def _fingerprint(self) -> object:
        """Its files, and the weights in memory if they have been trained or edited since."""
        is_edited = "loaded" in vars(self) and _writes(self.loaded) != self._writes_at_loading
        return [self._found(), self.loaded.model.state_dict() if is_edited else None]

    def __repr__(self) -> str:
        return f"<LanguageModel: {self.name}>"


def _writes(model: "LanguageModel") -> list[tuple[int, int]]:
    """Where each weight lies, and torch's count of the writes to it."""
    return [(weight.data_ptr(), weight._version) for weight in model.model.parameters()]
