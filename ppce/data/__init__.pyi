from .blanks import blanked_sentences as blanked_sentences
from .neurox import write_activations as write_activations
from .paper import paper_values as paper_values
from .sentence_sets import read_sentence_tasks as read_sentence_tasks
