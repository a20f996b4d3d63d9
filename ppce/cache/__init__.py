"""Results kept on disk, under a key made of the code and the data that gave them."""

from ppce.cache.functions import cached
from ppce.cache.keys import fingerprint
from ppce.cache.package_code import code_checksum as code_checksum

__all__ = ["cached", "fingerprint"]
