"""Write the tables of docs/officer.md from the code's own records. Run it after changing a disclosure."""

import pkgutil
import re
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

from unpooled import analyses, leakage
from unpooled.secure import trust
from unpooled.secure.disclosure import Disclosure, Point

PAGE = Path(__file__).parents[1] / "docs" / "officer.md"
HOW = {
    "sum": "masked sum",
    "count": "encrypted sum",
    "svd": "secret sharing",
    "link": "blinded matching",
    "decide": "sealed message",
}


def records_in(holder):
    """The disclosures that a module defines, alone or within another record."""
    for value in vars(holder).values():
        if isinstance(value, Disclosure):
            yield value
        elif is_dataclass(type(value)):
            yield from records_in(value)


def disclosures_by_heading():
    """Every record in the package, under the first heading whose modules hold it."""
    shared = [
        each.name for each in pkgutil.iter_modules(analyses.__path__, "unpooled.analyses.") if not each.ispkg
    ]
    modules = {
        "Programs and pathways alike": shared,
        **{name.capitalize(): [f"unpooled.analyses.{name}.disclosures"] for name in analyses.NAMES},
        "Publication": [f"{leakage.__name__}.disclosures"],
    }
    first_seen = {}
    for heading, names in modules.items():
        for record in (record for name in names for record in records_in(import_module(name))):
            first_seen.setdefault(record, heading)
    return {heading: [each for each in first_seen if first_seen[each] == heading] for heading in modules}


def markdown(columns, rows):
    lines = [columns, ["---"] * len(columns), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    tables = []
    for heading, disclosures in disclosures_by_heading().items():
        rows = [(each.name, each.what, str(each.readers), HOW[each.operation]) for each in disclosures]
        tables.append(f"### {heading}\n\n{markdown(['Step', 'What is opened', 'To whom', 'How'], rows)}")
    parts = {
        "points": markdown(["Point", "Risk"], [(point.value, point.risk) for point in Point]),
        "incidentals": "".join(f"- {sentence}\n" for sentence in trust.incidentals(None, HOW)),
        "disclosures": "\n".join(tables),
    }
    return re.sub(
        r"<!-- (points|incidentals|disclosures) -->.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{parts[found[1]]}\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
