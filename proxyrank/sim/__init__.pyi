from .generator import Simulated as Simulated
from .generator import draw as draw
from .generator import draw_estimates as draw_estimates
from .generator import draw_units as draw_units
from .presets import bibaut_world as bibaut_world
from .presets import paper_world as paper_world
from .world import World as World
