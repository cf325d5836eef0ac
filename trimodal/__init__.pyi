# The public names. Editors read this file, and `__init__.py` imports each name from it on first use.

from . import corpora as corpora
from . import encoders as encoders
from . import errors as errors
from . import fusion as fusion
from . import heads as heads
from . import learning as learning
from . import media as media
from . import records as records
from . import terminal as terminal
from .api.compare import compare as compare
from .api.corrections import export_speakers as export_speakers
from .api.corrections import export_transcripts as export_transcripts
from .api.estimators import FusionClassifier as FusionClassifier
from .api.estimators import FusionRegressor as FusionRegressor
from .api.evaluate import evaluate as evaluate
from .api.export import export as export
from .api.extract import extract as extract
from .api.init import init as init
from .api.models import fetch_models as fetch_models
from .api.power import Scenario as Scenario
from .api.power import power_table as power_table
from .api.predict import predict as predict
from .api.report import write_report as write_report
from .api.review import review_corpus as review_corpus
from .api.run import run as run
from .api.split import publish_split as publish_split
from .api.split import split_corpus as split_corpus
from .api.table import table as table
from .api.track import track_videos as track_videos
from .api.validate import validate as validate
from .api.verify_split import verify_split as verify_split
from .corpora.corpus import Corpus as Corpus
from .corpora.inspection import inspect_corpus as inspect_corpus
from .corpora.layouts import load as load
from .errors import UserError as UserError
from .extraction.extract import Extraction as Extraction
from .recipe.recipe import Recipe as Recipe
from .results.result import Result as Result
from .splits.read import read_split as read_split
from .splits.read import write_split as write_split
from .splits.split import Fold as Fold
from .splits.split import Split as Split

__version__: str
