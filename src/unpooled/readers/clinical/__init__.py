"""Clinical tables, with a row per patient. Read `follow_up` first."""

from unpooled.readers.clinical.durations import units_named
from unpooled.readers.clinical.follow_up import FollowUp, read_follow_up
from unpooled.readers.clinical.patients import patient_column

__all__ = ["FollowUp", "patient_column", "read_follow_up", "units_named"]
