from .components import COMPONENTS as COMPONENTS
from .decomposition import decompose as decompose
from .design import Design as Design
from .design import confirm as confirm
from .design import run as run
from .planner import plan as plan
from .simulation import Truth as Truth
