"""`release`: the checks that a result must pass, and the bundle that may then be published."""

from dataclasses import replace
from typing import Any

import pandas as pd

from unpooled.analyses.exposure import Exposure, ModelExposure
from unpooled.analyses.findings import Part
from unpooled.analyses.story import Section, Table
from unpooled.errors import Refusal
from unpooled.leakage import disclosures, plots, signing, stories
from unpooled.leakage.levels import LEVELS
from unpooled.leakage.trial import CONFIDENCE
from unpooled.leakage.verdict import candidate
from unpooled.network.identity import Directory
from unpooled.report.folder import Report
from unpooled.report.record import Signatures
from unpooled.report.result import Result
from unpooled.wording import listed, long_date

MARKER = "release.json"
_RESTORE = "Restore the result's folder as it was written, or run the study again."
_NOT_AUDITED = (
    "This run was not audited, so its result is confidential to the consortium.",
    "Add a [publication] table to the study and run it again. `unpooled audit` shows what to expect.",
)
_THINNED = (
    "The loadings are thinned and rounded: a zero does not mean that a gene plays no part. Other figures are the "
    "full model's, to two significant figures."
)
_MADE = {
    "deployed": "Approved for publication by every site.",
    "simulated": "From a rehearsal on one machine. Its signatures are stand-ins, and no institution has approved it.",
    "pooled": "From data held on one machine. Its signature is a stand-in, and no institution has approved it.",
}


def bundle(result: Result) -> Report:
    """Raises unless the result may be published."""
    signatures = _signatures(result)
    run, exposure = result.run, result.analysis.exposure
    assert exposure is not None
    public = candidate(result.analysis, result.settings, result.shared, len(run.roles.sites))
    signed = _check_votes(result, signatures, public)

    story = exposure.story(result.settings, public)
    methods = _methods(result, exposure, public)
    references = [f"[{number}] {each}" for number, each in enumerate(exposure.citations, start=1)]
    sections = [
        *story.sections,
        *_audit(public),
        Section("Methods", [methods, *references]),
        _provenance(result),
    ]
    if gate := public.summary.get("audit"):
        near = (
            f"The release has subspace correlation {gate['subspace_correlation']:.2f} with the full model. Its "
            f"components have a mean cosine of {gate['component_cosine']:.2f} with their full loadings."
        )
        story = replace(
            story, found=[*story.found, near], distrust=[*story.distrust, _THINNED, stories.EVIDENCE]
        )
    # By key and not by name, so that the bundle does not say who took part.
    consents = sorted((signatures.keys[site], signatures.votes[site]) for site in run.roles.sites)
    about = {"study": run.study, "analysis": run.analysis, "mode": run.mode, "software": run.software}
    return Report(
        MARKER,
        title=run.study,
        subtitle=f"{run.analysis.capitalize()} analysis, released version, {long_date(run.finished)}",
        marking=f"Safe to forward. {_MADE[run.mode]}",
        story=replace(story, sections=sections),
        summary={
            **public.summary,
            "release": {**about, "signed": signed.decode(), "signatures": dict(consents)},
        },
        tables=public.tables,
        texts={"methods.txt": "\n\n".join([methods, "\n".join(references)]) + "\n"},
    )


def _signatures(result: Result) -> Signatures:
    """Those of a result that is unchanged, is the lead's, and passed its audit if it needs one."""
    run, gate = result.run, result.summary.get("publication", {})
    if run.signatures and not signing.is_sealed(run.signatures, run, result.shared):
        raise Refusal("This result has been changed since the lead sealed it.", _RESTORE)
    if obstacle := disclosures.obstacle(result.analysis, result.settings):
        raise Refusal(*obstacle)
    if isinstance(result.analysis.exposure, ModelExposure) and not gate.get("level"):
        cause, *remedy = gate.get("says") or _NOT_AUDITED
        raise Refusal(cause, " ".join(remedy))
    if run.party != run.roles.lead:
        raise Refusal("Only the lead's result holds the signatures.", f"Ask {run.roles.lead} to release it.")
    if run.signatures is None:
        raise Refusal("The sites' signatures are missing.", _RESTORE)
    return run.signatures


def _check_votes(result: Result, signatures: Signatures, public: Part) -> bytes:
    """The statement that every site has signed."""
    run = result.run
    if missing := [site for site in run.roles.sites if site not in signatures.votes]:
        raise Refusal(f"The signature of {listed(missing)} is missing.", _RESTORE)
    if vetoes := [site for site in run.roles.sites if signatures.votes[site] == "veto"]:
        remedy = "Ask what would change that, such as a lower `max_auc`, and run the study again."
        raise Refusal(f"Publication was vetoed by {listed(vetoes)}.", remedy)
    signed = signing.statement(
        run.study_hash,
        signatures.run,
        signing.keys_of(signatures),
        None if signatures.in_advance else public,
        rehearsal=run.mode != "deployed",
    )
    if false := [site for site in run.roles.sites if not signing.consented(signatures, site, signed)]:
        raise Refusal(f"The signature of {listed(false)} is not for this release.", _RESTORE)
    return signed


def check_against_study(result: Result, study_hash: bytes, keys: Directory) -> None:
    """A result cannot vouch for its own keys. The study file, which every site approved, can."""
    if result.run.study_hash != study_hash.hex():
        raise Refusal("This is the result of another study.", "Name the study file that the sites approved.")
    if keys and (result.run.mode != "deployed" or signing.keys_of(_signatures(result)) != keys):
        raise Refusal(
            "This result was not signed with the keys of the study's parties.", "Release the real run's."
        )


def _audit(public: Part) -> list[Section]:
    if "audit" not in public.summary:
        return []
    gate, tests = public.summary["audit"], public.tables["audit"]
    released = tests.loc[tests["level"] == gate["level"], ["test", "auc", "lower", "upper"]]
    table = (
        released.round(2).rename(columns={"auc": "AUC"}).assign(measures=released["test"].map(stories.TESTS))
    )
    plot = plots.levels(tests, gate["max_auc"])
    return [Section("Audit", [" ".join(gate["says"]), plot, Table(table, "At the released level.")])]


def _methods(result: Result, exposure: Exposure[Any], public: Part) -> str:
    run = result.run
    where = {
        "deployed": f"across {len(run.roles.sites):,} sites, which shared no individual records",
        "simulated": f"in a rehearsal of {len(run.roles.sites):,} sites on one machine",
        "pooled": "on data held in one place, where the secure steps below were computed in the clear",
    }
    sentences = [
        f"The analysis was run with {run.software}, {where[run.mode]}.",
        exposure.methods(result.settings, public),
    ]
    if isinstance(exposure, ModelExposure):
        gate = public.summary["audit"]
        sentences.append(
            f"Another {gate['held_out']:,} people were held out at random before the fit. The published loadings "
            f"are thinned ({LEVELS[gate['level'] - 1]}), and have subspace correlation "
            f"{gate['subspace_correlation']:.2f} with the full ones (the mean cosine of the principal angles). In "
            f"each of {public.tables['audit']['test'].nunique()} membership tests of fitted against held-out people, "
            f"the {CONFIDENCE} interval of the AUC lay between {1 - gate['max_auc']:.2g} and {gate['max_auc']:g}."
        )
    return " ".join(sentences + ["Every site signed the release."] * (run.mode == "deployed"))


def _provenance(result: Result) -> Section:
    rows = [
        ("Study hash", result.run.study_hash),
        ("Signatures", f"{len(result.run.roles.sites):,}, in {MARKER}"),
    ]
    return Section("Provenance", [Table(pd.DataFrame(rows, columns=["What", "Value"]))])
