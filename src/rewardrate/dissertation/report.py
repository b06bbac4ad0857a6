"""Writes the report: one self-contained HTML page, and its claims as JSON."""

import base64
import dataclasses
import json
import math
from collections.abc import Sequence
from pathlib import Path

import jinja2

import rewardrate
from rewardrate.dissertation.claims import STATED_BATCH, Claim
from rewardrate.dissertation.section_builder import Section

_QUICK_WARNING = (
    "This is a quick reproduction: 3 to 10 runs per setting instead of 10 to 100, and reduced grids except on the "
    "smallest tasks. DQN has only the stated batch, unless the whole buffer was requested. Inconclusive verdicts are "
    "marked undecided, and may differ at full scale."
)
_PREDICATES = {
    "text": "claims of the text hold",
    "author's results": "comparisons with the author's saved results agree",
    "printed figure": "comparisons with the printed figures agree",
    "recomputed": "comparisons with this project's earlier prototype agree",
}


def write_report(output_directory: Path, sections: Sequence[Section], quick: bool, elapsed_seconds: float) -> Path:
    """Write `claims.json` and `index.html`, and return the path of the latter."""
    claims = [claim for section in sections for claim in section.claims]
    claims_json = json.dumps([_to_json_record(claim, quick) for claim in claims], indent=1, allow_nan=False)
    (output_directory / "claims.json").write_text(claims_json + "\n", encoding="utf-8")
    html = _load_template().render(
        sections=sections,
        summary=summarize_claims(claims, quick),
        quick=quick,
        elapsed_seconds=elapsed_seconds,
        version=rewardrate.__version__,
    )
    (html_path := output_directory / "index.html").write_text(html, encoding="utf-8")
    return html_path


def summarize_claims(claims: Sequence[Claim], quick: bool) -> list[str]:
    """Return paragraphs: a warning if `quick`, the counts of verdicts, and the counts with each larger batch."""
    stated_claims = [claim for claim in claims if claim.is_stated_protocol]
    sentences = [
        "{} of {} {}.".format(*_count_claims(subset), predicate)
        for source, predicate in _PREDICATES.items()
        if (subset := [claim for claim in stated_claims if claim.source == source])
    ]
    if undecided_count := sum(not claim.decided for claim in claims):
        verb = "is" if undecided_count == 1 else "are"
        sentences.append(f"Of the {len(claims)} verdicts, {undecided_count} {verb} undecided.")
    batches = sorted({claim.batch for claim in claims if claim.batch and not claim.is_stated_protocol})
    return [*[_QUICK_WARNING] * quick, " ".join(sentences), *(_summarize_batch(claims, batch) for batch in batches)]


def _summarize_batch(claims: Sequence[Claim], batch: int) -> str:
    """Return the counts when the verdicts with `batch` replace those with the stated batch."""
    replacements = {claim.key: claim for claim in claims if claim.batch == batch}
    merged = [replacements.get(claim.key, claim) for claim in claims if claim.is_stated_protocol]
    counts = [
        "{} of {} {}".format(*_count_claims(subset), _PREDICATES[source])
        for source in ("text", "printed figure")
        if (subset := [claim for claim in merged if claim.source == source])
    ]
    figures = ", ".join(dict.fromkeys(claim.figure for claim in replacements.values()))
    return (
        f"Those counts are for DQN's stated batch of {STATED_BATCH}. With a batch of {batch:,} in {figures}, "
        f"{', and '.join(counts)}."
    )


def _count_claims(claims: Sequence[Claim]) -> tuple[int, int]:
    """Return the numbers of distinct claims that hold and of all distinct claims."""
    verdicts: dict[object, bool] = {}
    for claim in claims:
        key = claim.counted_as or claim.key
        verdicts[key] = verdicts.get(key, True) and claim.holds
    return sum(verdicts.values()), len(verdicts)


def _to_json_record(claim: Claim, quick: bool) -> dict[str, object]:
    return dataclasses.asdict(claim) | {"value": claim.value if math.isfinite(claim.value) else None, "quick": quick}


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("report.html.jinja")
