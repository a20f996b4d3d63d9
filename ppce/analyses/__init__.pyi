from .attention_scores import AttentionHeads as AttentionHeads
from .cloze import Quiz as Quiz
from .language_loss import LanguageLoss as LanguageLoss
from .residual_stream import ResidualStream as ResidualStream
from .residual_stream import logit_lens as logit_lens
from .saliency import deletion_test as deletion_test
from .saliency import explain as explain
