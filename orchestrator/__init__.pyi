from .errors import InputError as InputError
from .errors import SweepError as SweepError
from .launch import run_scorecard as run_scorecard
from .launch import run_sweep as run_sweep
from .reopen.stored_runs import load_model as load_model
