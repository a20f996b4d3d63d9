"""Tables as a booktabs document that compiles as it is. Every cell and caption is text."""

import re

import pandas as pd

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r"\textquotedbl{}",
    # In braces, or they would be read as options of the \\ or the rule before them.
    **{character: f"{{{character}}}" for character in "[]*("},
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_LINE, _LONG_TEXT = 150, 60  # In letters.
_GAP = 0.017  # Between two columns, as a share of the line.
_RAGGED = r">{\raggedright\arraybackslash}"
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[landscape,margin=1.5cm]{geometry}
\usepackage{array,booktabs,iftex,longtable}
\setlength{\LTcapwidth}{\linewidth}
"""


def escape(text: object) -> str:
    escaped = "".join(_SPECIAL.get(c, c) for c in " ".join(str(text).split()) if c.isprintable())
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # Or a pair would become one other sign.


def table(frame: pd.DataFrame, caption: str) -> str:
    """The index is shown if it has a name. A long table runs over pages, and long texts wrap."""
    flat = frame.reset_index(drop=not any(frame.index.names))
    texts = flat.map(
        lambda one: "" if pd.isna(one) else f"{one:z.3f}" if isinstance(one, float) else str(one)
    )
    widths = [max(map(len, [str(name), *column])) for name, column in texts.items()]
    # The columns share the page in proportion to their texts, if those don't fit on one line.
    shares = [min(width + 4, _LONG_TEXT) for width in widths]
    room = 1 - _GAP * len(shares)
    wrapped = "".join(
        f"{_RAGGED}p{{{room * share / sum(shares):.3f}\\linewidth}}" for share in shares
    )
    return (
        texts.style.hide()
        .format(escape)
        .format_index(escape, axis="columns")
        .to_latex(
            environment="longtable",
            caption=escape(caption),
            hrules=True,
            column_format="l" * len(widths) if sum(widths) + 3 * len(widths) < _LINE else wrapped,
        )
    )


def document(tables: list[str]) -> str:
    body = "\n".join(tables) or "No tables."
    # pdfLaTeX stops at a character that it has no glyph for, so it is told to print the code.
    codes = "".join(
        f"\\ifPDFTeX\\ifcsname u8:\\detokenize{{{character}}}\\endcsname\\else"
        f"\\DeclareUnicodeCharacter{{{ord(character):04X}}}{{[U+{ord(character):04X}]}}\\fi\\fi\n"
        for character in sorted(set(body))
        if not character.isascii()
    )
    return f"{_PREAMBLE}{codes}\\begin{{document}}\n\\footnotesize\n\n{body}\n\n\\end{{document}}\n"
