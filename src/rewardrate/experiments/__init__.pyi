from .config.study import Study as Study
from .config.study_file import read_studies as read_studies
from .results.result import Result as Result
from .results.result import compare as compare
from .results.setting import Setting as Setting
from .runner import load as load
from .runner import run as run
from .runner import sweep as sweep
