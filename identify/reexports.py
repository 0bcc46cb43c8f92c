"""The names of the lower packages that `hcci.identify` offers too, so that offline work takes one import."""

from typing import TYPE_CHECKING

from hcci.base.errors import InputError as InputError

if TYPE_CHECKING:
    from hcci.data import Reading as Reading
    from hcci.data import indicate as indicate
    from hcci.data import read_table as read_table
    from hcci.data import write_table as write_table
else:
    from hcci.data import __getattr__  # noqa: F401
