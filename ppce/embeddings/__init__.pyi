from .cached_passes import sample_sentences as sample_sentences
from .cached_passes import sample_texts as sample_texts
from .sentences.shared_pass import SharedPass as SharedPass
from .states.states import imported_token_states as imported_token_states
from .static.distillation import Teacher as Teacher
from .words.lexicon import Lexicon as Lexicon
from .words.segmentation import make_segmenter as make_segmenter
