from .errors import InputError as InputError
from .models import load_model as load_model
