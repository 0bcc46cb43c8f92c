from .limits import Interval as Interval
from .pressure.indicate import indicate as indicate
from .tables.csv_writer import write_table as write_table
from .tables.reader import read_table as read_table
from .tables.settings import Reading as Reading
