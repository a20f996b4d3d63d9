"""Executed notebooks as HTML that needs no network: equations become MathML, and no script runs."""

import base64
import html
import io
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, pass_context
from latex2mathml.converter import convert
from markupsafe import Markup
from nbconvert import TemplateExporter
from nbconvert.filters import DataTypeFilter, Highlight2HTML
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter

from ppce.notebook import folders
from ppce.notebook.summary.collection import collection_of
from ppce.notebook.summary.stored_runs import headline_of, title_of
from ppce.notebook.terms import glossary

_FINDINGS_ON_A_SCREEN = 5
_LARGEST_PLAIN_CSV, _LARGEST_ZIP = 1_000_000, 7_000_000
_TEMPLATES = Environment(loader=PackageLoader("ppce.cli"), autoescape=True)
# Of an output's forms, the first of these is shown. No script would run, so none is listed.
_FORMATS = [
    *("text/html", "text/markdown", "image/svg+xml", "text/latex"),
    *("image/png", "image/jpeg", "text/plain"),
]
_NEXT_CELL = "<!-- cell -->"
_CELLS = """{% extends "classic/base.html.j2" %}
{% block any_cell %}<!-- cell -->{{ super() }}{% endblock %}
{% block input_group %}
<details class="code"><summary>Code</summary>{{ super() }}</details>
{% endblock %}
"""


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return _mathml(body, "block")

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(f"\\begin{{{name}}}{body}\\end{{{name}}}")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        """A pasted image that its cell no longer holds must not cost a finished run."""
        if url.startswith("attachment:"):
            url = unquote(url)
            if url.removeprefix("attachment:") not in self.attachments:
                return text
        return str(super().image(text, url, title))

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """No other file travels with a page, so a link to one becomes that file's name."""
        if re.match(r"https?://|mailto:", url):
            return str(super().link(text, url, title))
        name = html.escape(url.partition("#")[0].removeprefix("../"))
        return f"{text} ({name})" if name else text


def _mathml(latex: str, display: str) -> str:
    try:
        return convert(latex, display=display)
    except Exception:  # latex2mathml's errors share no base. A typo must not cost a finished run.
        return f"<code>{html.escape(latex)}</code>"


@pass_context
def _markdown(context: Any, source: str) -> str:
    pasted = context.get("cell", {}).get("attachments", {})
    renderer = _MathMLRenderer(escape=False, exclude_anchor_links=True, attachments=pasted)
    return MarkdownWithMath(renderer=renderer).render(source)


@cache
def _exporter(code: bool) -> TemplateExporter:
    """Not HTMLExporter, which takes longer to parse its own page again than to write it."""
    shown = DataTypeFilter(display_data_priority=_FORMATS)
    return TemplateExporter(
        template_name="basic",
        raw_template=_CELLS,
        exclude_input=not code,
        exclude_raw=True,
        filters={
            "markdown2html": _markdown,
            "highlight_code": Highlight2HTML("ipython3"),
            "filter_data_type": shown,
        },
    )


def page(node: Any, title: str, *, code: bool, csv: Path | None = None, **top: Any) -> str:
    """Any code is folded. `top` goes above the notebook, and `csv` into the page as a download."""
    headings, contents = [title], list[tuple[str, str]]()

    def taken_out(heading: re.Match[str]) -> str:
        headings.append(Markup(heading[1]).striptags())
        return ""

    def numbered(heading: re.Match[str]) -> str:
        contents.append((f"section-{len(contents) + 1}", Markup(heading[1]).striptags()))
        return f'<h2 id="{contents[-1][0]}">{heading[1]}</h2>'

    body = _exporter(code).from_notebook_node(node)[0]
    body = re.sub(
        "(?s)<h2.*?>(.*?)</h2>", numbered, re.sub("(?s)<h1.*?>(.*?)</h1>", taken_out, body, count=1)
    )
    cells = body.split(_NEXT_CELL)
    first = next((place for place, cell in enumerate(cells) if "<h2" in cell), len(cells))
    return _TEMPLATES.get_template("page.html").render(
        title=title,
        heading=headings[-1],
        opening="".join(cells[:first]),
        rest="".join(cells[first:]),
        contents=contents,
        csv=_attachment(csv) if csv and csv.exists() else None,
        code_css=HtmlFormatter().get_style_defs(".highlight"),
        **top,
    )


def _attachment(file: Path) -> dict[str, str]:
    """A CSV file's name, and the address of a link that holds it, unless it is too large."""
    name, kind, content = file.name, "text/csv", file.read_bytes()
    if len(content) > _LARGEST_PLAIN_CSV:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        name, kind, content = f"{name}.zip", "application/zip", packed.getvalue()
    if len(content) > _LARGEST_ZIP:
        return {"name": file.name}
    return {"name": name, "url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}


def notebook_page(node: Any, title: str, folder: Path | None = None) -> str:
    """If the run in `folder` has a record, its findings and its headline figure come first."""
    if folder is None or not (folder / folders.RECORD).exists():
        return page(node, title, code=True)
    found = collection_of(folder.parent, [folder])
    return page(
        node,
        title_of(node) or title,
        code=True,
        csv=folder / folders.RESULTS,
        findings=found.findings().head(_FINDINGS_ON_A_SCREEN).to_dict("records"),
        partial=found.partial,
        choices=found.choices().drop(columns="notebook", errors="ignore"),
        figure=headline_of(node),
        terms=glossary(found.rows["method"].unique(), found.rows["task"].unique()),
    )
