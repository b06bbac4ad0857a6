"""Regenerate the tables of docs/claims.md: python docs/make_claims.py report/claims.json

The report must come from `rewardrate reproduce --faults`, at full scale.
"""

import json
import sys
from pathlib import Path

PAGE_PATH = Path(__file__).with_name("claims.md")
HEADER_SEPARATOR = "|---|---|---|---|---|---|---|\n"


def format_row(claim, notes):
    figure = f"{claim['figure']}, batch {claim['batch']:,}" if claim["batch"] else claim["figure"]
    statement = claim["claim"] if claim["source"] == "text" else f"*{claim['source'].capitalize()}*"
    statement += " †" * bool(claim["counted_as"]) + (f" ({notes.index(claim['note']) + 1})" if claim["note"] else "")
    verdict = ("yes" if claim["holds"] else "**no**") + ("" if claim["decided"] else " (undecided)")
    cells = figure, statement, claim["quantity"], claim["expected"], claim["measured"], verdict, claim["fails_if"]
    return "| " + " | ".join(cells) + " |\n"


def main():
    claims_path = Path(sys.argv[1])
    claims = json.loads(claims_path.read_bytes())
    if any(claim["quick"] for claim in claims):
        sys.exit(f"{claims_path} is from a quick reproduction; run `rewardrate reproduce` without --quick")
    if untested := [claim for claim in claims if claim["holds"] and not claim["fails_if"]]:
        sys.exit(
            f"no fault fails {len(untested)} claims, such as {untested[0]['claim']!r} of {untested[0]['figure']}; "
            "run `rewardrate reproduce` with --faults, or add a fault to that figure's group"
        )
    notes = list(dict.fromkeys(claim["note"] for claim in claims if claim["note"]))
    introduction = PAGE_PATH.read_text(encoding="utf-8").partition(HEADER_SEPARATOR)[0]
    table = "".join(format_row(claim, notes) for claim in claims)
    note_list = "".join(f"{number}. {note}\n" for number, note in enumerate(notes, 1))
    PAGE_PATH.write_text(f"{introduction}{HEADER_SEPARATOR}{table}\n## Notes\n\n{note_list}", encoding="utf-8")


if __name__ == "__main__":
    main()
