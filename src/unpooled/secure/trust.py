"""What the holders of roles learn along the way, and who would have to collude to learn more, in words."""

from collections.abc import Collection, Iterator

from unpooled.secure.roles import Roles
from unpooled.wording import listed


def collusions(roles: Roles | None, operations: Collection[str]) -> Iterator[str]:
    """Without `roles`, the sentences name roles instead of parties."""
    committee = (
        f"the committee ({listed(roles.committee)})" if roles else "the committee (three parties or more)"
    )
    if "sum" in operations or "svd" in operations:
        yield f"All members of {committee} together could see a site's own part of a sum."
    if "svd" in operations:
        seats = f" ({listed(roles.seats)})" if roles else ""
        yield (
            f"Any two of the three seats{seats} together could see a site's covariance or Gram block, from "
            "which much about its individuals follows."
        )
    if "count" in operations:
        enough = f"Any {roles.threshold} members" if roles else "A majority"
        yield f"{enough} of {committee} together could see a site's own table of counts."
    if "link" in operations:
        yield "Only all the sites together could test whether a guessed identifier is in a list."


def incidentals(roles: Roles | None, operations: Collection[str]) -> Iterator[str]:
    """What the protocols themselves tell a party, beyond the declared disclosures."""
    if "svd" in operations:
        yield (
            f"Seat D{f' ({roles.solver})' if roles else ''} learns all the singular values (the scree plot). The "
            "seats learn each site's number of donors or samples, the sites and the result's readers the total sum of "
            "squares to within a factor of 2, and every party the rank."
        )
    if "link" in operations:
        yield (
            f"The sites and the matcher{f' ({roles.matcher})' if roles else ''} learn the length of each site's "
            "list of donors, rounded up to a multiple of 64, and how many donors all sites hold."
        )
