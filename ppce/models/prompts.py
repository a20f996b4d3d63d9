"""Former names, until their callers have moved."""

from ppce.models.texts import MASK as MASK
from ppce.models.texts import template_parts as template_parts
