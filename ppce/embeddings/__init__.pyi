from .lexicon import Lexicon as Lexicon
from .segmentation import make_segmenter as make_segmenter
from .shared_pass import SharedPass as SharedPass
from .stored import imported_token_states as imported_token_states
from .stored import sample_sentences as sample_sentences
from .stored import sample_texts as sample_texts
