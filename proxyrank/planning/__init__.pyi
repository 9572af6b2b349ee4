from .days import horizon as horizon
from .early import early_archive as early_archive
from .levers import LEVERS as LEVERS
from .levers import plan as plan
