from .errors import InputError as InputError
from .models import load_model as load_model
from .control.linearization import linearize as linearize
from .control.stepper import Stepper as Stepper
from .export.exporting import export_model as export_model
from .svr.estimator import NuSVR as NuSVR
