"""Whether an archive can rank proxies, and whether to correct for shared sampling error."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
