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
    **{character: f"{{{character}}}" for character in "[]*"},
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_TABLES_PER_FLUSH = 6  # LaTeX holds only so many floats.
_LONG_TEXT = 30
_RAGGED = r">{\raggedright\arraybackslash}"
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{array,booktabs,graphicx,iftex,longtable}
% Shrinks a table that is wider than the text.
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
"""


def escape(text: object) -> str:
    escaped = "".join(_SPECIAL.get(c, c) for c in " ".join(str(text).split()) if c.isprintable())
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # Or a pair would become one other sign.


def table(frame: pd.DataFrame, caption: str, *, digits: int = 3) -> str:
    """The index is shown if it has a name."""
    flat = frame.reset_index(drop=not any(frame.index.names))

    def cell(value: object) -> str:
        if pd.isna(value):
            return ""
        return escape(f"{value:z.{digits}f}" if isinstance(value, float) else value)

    def line(cells: object) -> str:
        text = " & ".join(map(cell, cells))  # type: ignore[call-overload]
        return f"{'{}' * text.startswith('(')}{text} \\\\"  # booktabs reads ( as an option.

    rows = map(line, flat.itertuples(index=False))
    body = "\n".join([r"\toprule", line(flat.columns), r"\midrule", *rows, r"\bottomrule"])
    widths = [max((len(str(value)) for value in flat[name]), default=0) for name in flat]
    if max(widths) <= _LONG_TEXT:
        columns = "l" + "r" * (len(widths) - 1)
        tabular = f"\\fit{{\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}}}"
        start = f"\\begin{{table}}[htbp]\n\\centering\n\\caption{{{escape(caption)}}}\\smallskip"
        return f"{start}\n{tabular}\n\\end{{table}}"
    # Sentences wrap, and may run over pages.
    shares = [max(14, min(width, 40)) for width in widths]
    columns = "".join(
        f"{_RAGGED}p{{{0.86 * share / sum(shares):.2f}\\linewidth}}" for share in shares
    )
    start = f"\\begin{{longtable}}{{{columns}}}\n\\caption{{{escape(caption)}}} \\\\"
    return f"{{\\footnotesize\n{start}\n{body}\n\\end{{longtable}}}}"


def document(tables: list[str]) -> str:
    groups = (tables[n : n + _TABLES_PER_FLUSH] for n in range(0, len(tables), _TABLES_PER_FLUSH))
    body = "\n\n\\clearpage\n\n".join("\n\n".join(group) for group in groups) or "No tables."
    # pdfLaTeX stops at a character that it has no glyph for, so it is told to print the code.
    codes = "".join(
        f"\\ifPDFTeX\\ifcsname u8:\\detokenize{{{character}}}\\endcsname\\else"
        f"\\DeclareUnicodeCharacter{{{ord(character):04X}}}{{[U+{ord(character):04X}]}}\\fi\\fi\n"
        for character in sorted(set(body))
        if not character.isascii()
    )
    return f"{_PREAMBLE}{codes}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"
