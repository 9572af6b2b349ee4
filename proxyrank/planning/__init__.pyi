from .levers import LEVERS as LEVERS
from .levers import plan as plan
