from .controller import Controller as Controller
from .engine import Engine as Engine
from .engine_settings import EngineSettings as EngineSettings
from .lock_step import LockStepBus as LockStepBus
from .lock_step import run_simulated as run_simulated
from .plants import Plant as Plant
from .server import Server as Server
