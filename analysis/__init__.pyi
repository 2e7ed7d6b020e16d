from . import figures as figures
from .stats.summaries import condition_summary as condition_summary
from .stats.summaries import curve_table as curve_table
from .stats.summaries import run_summary as run_summary
from .stats.thresholds import thresholds as thresholds
from .stats.verdicts import verdicts as verdicts
from .store.results import Results as Results
from .store.results import load as load
