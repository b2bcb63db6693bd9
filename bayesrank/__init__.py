"""Rank items from noisy pairwise comparisons: what to ask, when to stop, and how sure the order is.

Names load on first use, so importing the package is instant. They are listed in ``__init__.pyi``.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
