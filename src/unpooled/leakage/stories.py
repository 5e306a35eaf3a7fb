"""What the reports of an audit say."""

import pandas as pd

from unpooled.analyses.findings import Part
from unpooled.analyses.story import Section, Story, Table
from unpooled.leakage import plots

EVIDENCE = (
    "An audit is evidence, not a guarantee. It shows what these tests found, on average over people; a better "
    "test, or one aimed at an unusual person, may find more."
)
_STRONG_ATTACKER = (
    "Calibrated tests assume an attacker with the person's profile and a large cohort from the same population "
    "and platform."
)
VIEWS = {
    "site-subspaces": "each site's own top directions, which other designs show to the party that merges them",
    "donor-gram": "the donors' inner products, which other designs add up when sites hold cell types",
    "gene-covariance": "the covariance of all genes, which other designs open, as an exact pathways study does",
    "result": "the full model with its means and scales, which the lead and the sites see here",
    "release": "the sparse, rounded loadings that would be published",
}
TESTS = {
    "residual": "How little of a profile is left outside the view's subspace.",
    "residual-with-public": "The same, by an attacker who does not think to subtract the public data.",
    "spearman": "The rank correlation of a profile with its reconstruction.",
    "leverage": "A profile's distance from the centre, in the metric of the covariance.",
    "calibrated": "Whether the view differs from a reference cohort's in the way that this person would cause.",
    "small-entries": "Whether the smallest loadings, which are mostly noise, agree with this person's noise.",
    "rounding": "Whether loadings near an edge were kept, dropped or rounded the way this person would pull them.",
    "gene-means": "Whether the means lie nearer to this person than a reference cohort's do.",
    "gene-choice": "Whether this person is extreme in the genes that were kept.",
    "diagonal": "Whether the length of a profile is on the diagonal of the Gram matrix.",
    "curve-alone": "Event times whose events and number at risk follow from the curve's drops, read as fractions.",
    "curve-and-at-risk": "Event times whose events and number at risk follow from the curve and its table.",
    "step-totals": "Steps of the curve whose total of events follows. A default step covers several events.",
}
_HEADINGS = {"auc": "AUC", "tpr_at_1_percent_fpr": "members found at 1% false positives"}


def membership(found: Part) -> Story:
    """The audit of a model."""
    tests, gate = found.tables["audit"], found.summary["publication"]
    limit, held_out = gate["max_auc"], found.summary["held_out"]
    worst = tests.loc[(tests["auc"] - 0.5).abs().groupby(tests["view"], sort=False).idxmax()]
    sentences = [
        f"{row.view}: AUC {row.auc:.2f} ({row.lower:.2f} to {row.upper:.2f}) by the worst test, {row.test}, which "
        f"finds {row.tpr_at_1_percent_fpr:.0%} of members at 1% false positives."
        for row in worst.itertuples()
    ]
    doubts = [EVIDENCE, _STRONG_ATTACKER]
    if held_out < 100:
        doubts.append(
            f"With {held_out} people held out, 1% false positives is less than one person. The rate shown is that "
            "at none, and is rough."
        )
    if not gate["level"]:
        doubts.append(
            "No level passed, so the view `release` is the nearest, or the sparsest if none was tried."
        )
    about = (
        f"The study was rehearsed on {found.summary['members']:,} people, and {held_out:,} were held out. Each test "
        "has a person's profile and one view, and must tell which they are. An AUC of 0.5 is chance, and 1 is "
        "certainty."
    )
    legend = pd.DataFrame([(view, VIEWS[view]) for view in worst["view"]], columns=["View", "Is"])
    tried = found.tables.get("publication_tests")
    levels = [] if tried is None else [plots.levels(tried, limit)]
    sections = [
        Section("Membership from each view", [about, Table(legend), plots.views(tests, limit)]),
        Section("What could be released", [*gate["says"], *levels]),
    ]
    if "samples_per_gene" in found.tables:
        sections.append(
            Section("Samples per gene", [plots.samples_per_gene(found.tables["samples_per_gene"], limit)])
        )
    table = Table(tests.round(2).rename(columns=_HEADINGS), "With 95% intervals.")
    sections.append(Section("Every test", [table, _glossary(tests)]))
    return Story([*sentences, gate["says"][0]], doubts, sections)


def counts(found: Part) -> Story:
    """The audit of a survival curve."""
    tests = found.tables["audit"].drop(columns="auc")
    sentences = []
    for view, curve in (("result", "exact"), ("release", "default")):
        shares = tests[tests["view"] == view].set_index("test")["share"].fillna(0)
        sentences.append(
            f"From the {curve} curve ({view}), the counts at {shares.drop('step-totals').max():.0%} of event times can "
            f"be rebuilt, and the total of events in {shares['step-totals']:.0%} of its steps."
        )
    sections = [Section("Counts that can be rebuilt", [plots.rebuilt(tests), Table(tests), _glossary(tests)])]
    return Story(sentences, [EVIDENCE], sections)


def _glossary(tests: pd.DataFrame) -> Table:
    return Table(
        pd.DataFrame([(test, TESTS[test]) for test in tests["test"].unique()], columns=["Test", "Measures"])
    )
