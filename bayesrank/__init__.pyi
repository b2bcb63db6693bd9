from .errors import BayesrankError as BayesrankError
from .errors import BayesrankWarning as BayesrankWarning
from .errors import InputError as InputError
from .priors import Normal as Normal
from .priors import Support as Support

__version__: str
