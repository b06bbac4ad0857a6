"""Tables as plain text, Markdown and LaTeX. Every cell is escaped, so that a user's label is never markup."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rewardrate.common.formatting import escape_control_characters, format_table

MarkupFormat = Literal["text", "markdown", "latex"]

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_ESTIMATE = re.compile(rf"{_NUMBER}(?: ± {_NUMBER}| \[{_NUMBER}, {_NUMBER}\])?", re.ASCII)
# Inline syntax anywhere, GitHub's automatic links and emoji, and the list markers at the start of a paragraph.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|^[-+](?!\d)")
_MARKDOWN_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= )")
_GREEK_LETTERS = "αβγδεζηθικμνξπρστυφχψω"  # pdfLaTeX rejects them in text
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}  # arguments of a preceding \\, and ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
    | {letter: "$\\" + unicodedata.name(letter).split()[-1].lower() + "$" for letter in _GREEK_LETTERS}
    | {"λ": r"$\lambda$"}  # Unicode spells it "lamda"
)


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def format_document(tables: Sequence[Table], footer: Sequence[str], markup: MarkupFormat) -> str:
    """Return each table under its title, and then the lines of `footer`. In LaTeX, titles and footer are comments."""
    footer = [escape_control_characters(line) for line in footer]
    paragraphs = []
    for title, headings, rows in tables:
        title = escape_control_characters(title)
        if markup == "latex":
            paragraphs.append(f"% {title}\n{_format_latex_table(headings, rows)}")
        elif markup == "markdown":
            paragraphs += [escape_markdown(title), _format_markdown_table(headings, rows)]
        else:
            paragraphs += [title, format_table(headings, rows)]
    if markup == "markdown":
        paragraphs += map(escape_markdown, footer)
    elif footer:
        paragraphs.append("\n".join(("% " if markup == "latex" else "") + line for line in footer))
    return "\n\n".join(paragraphs)


def escape_markdown(text: str) -> str:
    if _ESTIMATE.fullmatch(text):
        return text
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text).strip())
    return _MARKDOWN_LIST_NUMBER.sub(r"\1\\\2", escaped)


def escape_latex(text: str) -> str:
    if _ESTIMATE.fullmatch(text):
        formula = re.sub(r"e([-+]\d+)", lambda match: rf" \times 10^{{{int(match[1])}}}", text)
        return "$" + formula.replace("±", r"\pm").replace(" [", r"\ [") + "$"
    return re.sub("-(?=-)", "-{}", escape_control_characters(text).translate(_LATEX_ESCAPES))


def _format_markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[escape_markdown(cell) for cell in row] for row in (headings, *rows)]
    lines.insert(1, ["---"] * len(headings))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_latex_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in (headings, *rows))
    begin = rf"\begin{{tabular}}{{{'l' * len(headings)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])
