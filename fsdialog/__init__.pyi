# The public names. __init__.py reads this file, and loads each name on first use.

from .api.agree import agree as agree
from .api.benchmark import benchmark as benchmark
from .api.convert import convert as convert
from .api.convert import from_frame as from_frame
from .api.convert import to_frame as to_frame
from .api.evaluate import evaluate as evaluate
from .api.evaluate import score as score
from .api.export import export as export
from .api.export import to_pynini as to_pynini
from .api.functions import functions as functions
from .api.functions import unintended as unintended
from .api.generate import generate as generate
from .api.graph import graph as graph
from .api.label import label as label
from .api.models import load as load
from .api.predict import predict as predict
from .api.predict import surprise as surprise
from .api.stats import stats as stats
from .api.stream import stream as stream
from .api.structure import games as games
from .api.structure import link as link
from .api.structure import patterns as patterns
from .api.structure import search as search
from .api.train import train as train
from .api.transform import transform as transform
from .api.validate import validate as validate
from .automata import KTestable as KTestable
from .automata.arpa import read_arpa as read_arpa
from .automata.patterns import Pattern as Pattern
from .corpus import Dialogue as Dialogue
from .corpus import Label as Label
from .corpus import Segment as Segment
from .corpus import Turn as Turn
from .corpus import Value as Value
from .corpus import Word as Word
from .errors import FsdialogError as FsdialogError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import ModelFileError as ModelFileError
from .formats import read as read
from .formats import write as write
from .schemes import Scheme as Scheme
from .schemes import load_scheme as load_scheme
from .text.categories import Categories as Categories

__version__: str
