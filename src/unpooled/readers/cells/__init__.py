"""Single cells, in any of their formats, summed by donor and cell type."""
