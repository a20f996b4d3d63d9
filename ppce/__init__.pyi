from .data.formats.benchmark_files import read_similarity as read_similarity
from .data.formats.labelled import read_labelled as read_labelled
from .data.treebanks import read_treebank as read_treebank
from .embeddings.embedder import Embedder as Embedder
from .embeddings.extraction import extract as extract
from .embeddings.sampling import sample_contexts as sample_contexts
from .embeddings.states import States as States
from .embeddings.states import states as states
from .embeddings.words import Embeddings as Embeddings
from .errors import InputError as InputError
from .evaluation.cka import compare as compare
from .evaluation.geometry import geometry as geometry
from .evaluation.lexical import evaluate_lexical as evaluate_lexical
from .evaluation.results import results_table as results_table
from .evaluation.sentence_scores import evaluate_sts as evaluate_sts
from .loading import load as load
from .loading import read_vectors as read_vectors
from .models.encoder import Encoder as Encoder
from .notebook.overview import plot as plot
from .postprocess.transformer import postprocessor as postprocessor
from .probes.fitted import fit_probe as fit_probe
from .probes.search import probe as probe

__version__: str
