"""What a model reads for a text: the text inside a template, and that inside a chat."""

from dataclasses import dataclass
from typing import Any

from ppce.support.errors import InputError, first_line

MASK = "[MASK]"
_TEXT = "{text}"


def template_parts(template: object) -> tuple[str, str]:
    """What stands before and after {text}. Any other braces are plain text."""
    if template is None:
        return "", ""
    if not isinstance(template, str) or template.count(_TEXT) != 1:
        raise InputError(
            f'A template holds {_TEXT} once, as in "query: {_TEXT}", not {template!r}.'
        )
    before, _, after = template.partition(_TEXT)
    return before, after


@dataclass(frozen=True)
class Prompt:
    """Calling it on a text gives the string to tokenise."""

    tokenizer: Any
    before: str
    after: str
    chat: bool

    @classmethod
    def of(cls, encoder: Any, before: str, after: str, *, chat: bool) -> "Prompt":
        """With the model's own mask token in the place of [MASK]."""
        tokenizer = encoder.tokenizer
        if MASK in before + after and tokenizer.mask_token is None:
            raise InputError(f"{encoder.name} has no mask token. Use a template without {MASK}.")
        if chat and not tokenizer.chat_template:
            raise InputError(
                f"{encoder.name} has no chat template. Leave chat off, or choose an instruction-"
                "tuned model such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        if chat and encoder.bos:
            raise InputError("A chat template brings its own special tokens. Leave bos off.")
        before, after = (part.replace(MASK, tokenizer.mask_token or "") for part in (before, after))
        return cls(tokenizer, before, after, chat)

    def __call__(self, text: str) -> str:
        filled = self.before + text + self.after
        if not self.chat:
            return filled
        turns = [{"role": "user", "content": filled}]
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    turns, add_generation_prompt=True, tokenize=False
                )
            )
        except Exception as error:  # A template may raise anything.
            raise InputError(
                f"The model's chat template refuses a user's turn ({first_line(error)}). Leave "
                "chat off, and write the prompt out in template."
            ) from error

    def around(self) -> tuple[str, str]:
        """All that stands before a text, and all that stands after it."""
        marker = "\ue000"  # For private use, so no template holds it.
        before, _, after = self(marker).partition(marker)
        return before, after
