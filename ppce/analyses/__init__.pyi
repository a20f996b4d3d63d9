from .attention_scores import AttentionHeads as AttentionHeads
from .cloze import Quiz as Quiz
from .language_loss import LanguageLoss as LanguageLoss
from .saliency import deletion_test as deletion_test
from .saliency import explain as explain
