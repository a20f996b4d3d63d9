from .data.formats.benchmark_files import read_similarity as read_similarity
from .embeddings.extraction import extract as extract
from .embeddings.sampling import sample_contexts as sample_contexts
from .embeddings.words import Embeddings as Embeddings
from .evaluation.lexical import evaluate_lexical as evaluate_lexical
from .loading import load as load
from .loading import read_vectors as read_vectors
from .models.encoder import Encoder as Encoder
from .postprocess.transformer import postprocessor as postprocessor

__version__: str
