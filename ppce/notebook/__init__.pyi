from . import plots as plots
from . import terms as terms
from . import types as types
from .run import Run as Run
from .settings import Settings as Settings
from .settings import by_language as by_language
from .settings import by_preset as by_preset
from .summary.collection import collect as collect
