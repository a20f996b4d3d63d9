from .analyses.interventions import intervene as intervene
from .data.formats.benchmark_files import read_similarity as read_similarity
from .data.formats.labelled_files import read_labelled as read_labelled
from .data.treebanks import read_treebank as read_treebank
from .embeddings.sentences.embedder import Embedder as Embedder
from .embeddings.states.states import States as States
from .embeddings.states.states import states as states
from .embeddings.static.distillation import distill as distill
from .embeddings.words.extraction import extract as extract
from .embeddings.words.sampling import sample_contexts as sample_contexts
from .embeddings.words.static_vectors import read_vectors as read_vectors
from .embeddings.words.word_embeddings import Embeddings as Embeddings
from .evaluation.cka import compare as compare
from .evaluation.geometry import geometry as geometry
from .evaluation.lexical import evaluate_lexical as evaluate_lexical
from .evaluation.results import results_table as results_table
from .evaluation.sentence_scores import evaluate_sts as evaluate_sts
from .loading import load as load
from .models.encoder import Encoder as Encoder
from .notebook.plots.figures import plot as plot
from .postprocess.transformer import postprocessor as postprocessor
from .probes.layerwise.fitted import fit_probe as fit_probe
from .probes.layerwise.search import probe as probe
from .support.errors import InputError as InputError

__version__: str
