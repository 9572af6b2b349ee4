from .backtesting import backtest as backtest
from .choice import choose as choose
from .comparison import compare_weights as compare_weights
from .composites import equal_weight_composites as equal_weight_composites
from .front import rank_composites as rank_composites
from .proxy import Proxy as Proxy
from .proxy import ProxyWarning as ProxyWarning
from .thresholds import Threshold as Threshold
