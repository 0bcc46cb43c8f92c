from .excitation.aprbs import plan as plan
from .experiment import Experiment as Experiment
from .planning import Finished as Finished
from .planning import Step as Step
from .replaying import replay as replay
from .running import run_experiment as run_experiment
from .settings import Config as Config
from .settings import load_config as load_config
