"""What more data would bring: `plan` for more experiments, and `horizon` for more days."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
