from .neurox import write_activations as write_activations
from .paper import paper_values as paper_values
from .queries import blanked_sentences as blanked_sentences
from .sentence_sets import read_sentence_tasks as read_sentence_tasks
