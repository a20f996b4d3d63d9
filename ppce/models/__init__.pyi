from .lazy_encoder import LazyEncoder as LazyEncoder
from .lazy_model import LazyModel as LazyModel
