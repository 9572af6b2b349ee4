from . import blocks as blocks
from . import plots as plots
from .case import Case as Case
from .page import write_report as write_report
from .sections import SECTIONS as SECTIONS
