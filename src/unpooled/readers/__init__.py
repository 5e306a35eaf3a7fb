"""Users' files to checked, labelled arrays. Nothing here knows of the protocol.

Each analysis has a reader (`cells`, `expression`, `clinical`), which takes a `source` and the site's `mapping`,
and returns `records`. All three read through `tables`.
"""
