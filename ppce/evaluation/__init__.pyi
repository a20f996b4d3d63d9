from .bootstrap import Bootstrap as Bootstrap
from .bootstrap import ratio_by_group as ratio_by_group
from .results import mean_over_tasks as mean_over_tasks
from .results import read_results as read_results
from .significance import holm as holm
from .significance import paired_p_value as paired_p_value
from .task_scores import TaskScorer as TaskScorer
from .task_scores import choose_metric as choose_metric
