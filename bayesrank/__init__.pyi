from .errors import BayesrankError as BayesrankError
from .errors import BayesrankWarning as BayesrankWarning
from .errors import ConvergenceError as ConvergenceError
from .errors import InputError as InputError
from .policies.policy import Policy as Policy
from .policies.policy import paper_policy as paper_policy
from .policies.rules import Budget as Budget
from .policies.rules import GLRStop as GLRStop
from .policies.rules import OptimalDesign as OptimalDesign
from .policies.rules import RoundRobin as RoundRobin
from .policies.rules import Uniform as Uniform
from .policies.state import State as State
from .priors import Normal as Normal
from .priors import Support as Support
from .studies.judges import Judges as Judges
from .studies.simulation import simulate as simulate

__version__: str
