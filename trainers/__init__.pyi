from .checks.architecture import check_architecture as check_architecture
from .checks.task import check_task as check_task
from .models.transformer import Transformer as Transformer
from .task import Metric as Metric
from .task import Probe as Probe
from .task import ProbeDescription as ProbeDescription
from .task import Task as Task
from .task import TaskDescription as TaskDescription
