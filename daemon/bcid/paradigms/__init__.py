"""One folder for each paradigm, behind the interface in `base`. Nothing outside asks which paradigm it serves."""

import pkgutil

PARADIGMS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
