from .lexicon import Lexicon as Lexicon
from .segmentation import make_segmenter as make_segmenter
from .stored import imported_token_states as imported_token_states
from .stored import sample_sentences as sample_sentences
