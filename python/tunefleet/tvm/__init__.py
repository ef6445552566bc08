"""All that uses the user's TVM. Importing this package does not import TVM."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
