"""Executed notebooks as HTML that needs no network: equations become MathML, and no script runs."""

import base64
import html
import io
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from jinja2 import Environment, PackageLoader
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter

from ppce.notebook import folders
from ppce.notebook.summary.collection import collection_of
from ppce.notebook.summary.shown import headline_of
from ppce.notebook.terms import glossary

_FINDINGS_ON_A_SCREEN = 5
_ONE_PANEL = 700  # The widest figure that a phone can show whole.
_LARGEST_PLAIN_CSV, _LARGEST_ZIP = 1_000_000, 7_000_000


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        """Equations that stand side by side are parted, so that a phone can stack them."""
        parts = re.split(r"(?:\\qquad\s*)+(?:\\quad)?", body)
        if r"\begin" in body or any(part.count("{") != part.count("}") for part in parts):
            parts = [body]
        return f'<div class="equations">{"".join(_mathml(one, "block") for one in parts)}</div>'

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(f"\\begin{{{name}}}{body}\\end{{{name}}}")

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


def _markdown(source: str) -> str:
    renderer = _MathMLRenderer(escape=False, exclude_anchor_links=True)
    return MarkdownWithMath(renderer=renderer).render(source)


@cache
def _exporter(code: bool) -> Any:
    return HTMLExporter(
        template_name="basic", exclude_input=not code, filters={"markdown2html": _markdown}
    )


def cells_html(node: Any, *, code: bool) -> Any:
    """As a soup. Code is folded, and a wide figure or table can scroll by itself."""
    soup = BeautifulSoup(_exporter(code).from_notebook_node(node)[0], "html.parser")
    for source in soup.select("div.input"):
        folded = source.wrap(soup.new_tag("details", attrs={"class": "code"}))
        folded.insert(0, soup.new_tag("summary", string="Code"))
    for heading in soup.select("h1, h2, h3"):
        del heading["id"]
    return _scrolling(soup)


def _scrolling(soup: Any) -> Any:
    for wide in soup.select("img, table"):
        width = str(wide.get("width"))
        if wide.name == "table" or (width.isdecimal() and int(width) > _ONE_PANEL):
            wide.wrap(soup.new_tag("div", attrs={"class": "scrolls"}))
    return soup


def contents_of(soup: Any) -> list[tuple[str, str]]:
    """Gives each section an id, and returns those with their headings."""
    for number, heading in enumerate(soup.select("h2"), start=1):
        heading["id"] = f"section-{number}"
    return [(heading["id"], heading.get_text()) for heading in soup.select("h2")]


def attachment(file: Path) -> dict[str, str] | None:
    """A CSV file as the name and address of a link that holds it, or None if it is too large."""
    if not file.exists():
        return None
    name, kind, content = file.name, "text/csv", file.read_bytes()
    if len(content) > _LARGEST_PLAIN_CSV:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        name, kind, content = f"{name}.zip", "application/zip", packed.getvalue()
    if len(content) > _LARGEST_ZIP:
        return None
    return {"name": name, "url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("ppce.cli"), autoescape=True)
    code_css = HtmlFormatter().get_style_defs(".highlight")
    return environment.get_template(template).render(code_css=code_css, **values)


def notebook_page(node: Any, title: str, folder: Path | None = None) -> str:
    """If the run in `folder` has a record, its findings and its headline figure come first."""
    body, top = cells_html(node, code=True), {}
    if heading := body.h1:
        title = heading.extract().get_text()
    if folder is not None and (folder / folders.RECORD).exists():
        found = collection_of(folder.parent, [folder])
        top = {
            "findings": found.findings().head(_FINDINGS_ON_A_SCREEN).to_dict("records"),
            "partial": found.partial,
            "choices": found.choices().drop(columns="notebook", errors="ignore"),
            "figure": _scrolling(BeautifulSoup(headline_of(node), "html.parser")),
            "terms": glossary(found.table["method"].unique(), found.table["task"].unique()),
            "csv": attachment(folder / folders.RESULTS),
        }
    return render("page.html", title=title, contents=contents_of(body), body=str(body), **top)
