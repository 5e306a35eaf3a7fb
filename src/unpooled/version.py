"""The release number, which every result records."""

__version__ = "0.2.0"
SOFTWARE = f"unpooled {__version__}"
