from .errors import InputError as InputError
from .errors import NpuscopeError as NpuscopeError
from .errors import ToolError as ToolError
from .profile import Profile as Profile
from .version import __version__ as __version__
