from .encoder import LazyEncoder as LazyEncoder
from .language_model import LazyModel as LazyModel
