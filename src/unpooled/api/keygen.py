"""Making a party's key. This imports nothing that reads data, so that it starts at once."""

from unpooled.site.deployed.home import Entry, Folder, Home


def keygen(name: str, *, institution: str | None = None, data: bool = True, home: Folder = None) -> Entry:
    """Make this institution's key, unless it has one, and give its entry for the study file."""
    return Home.at(home).entry(name, institution or name, data=data)
