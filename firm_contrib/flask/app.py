"""What `flask firm` and its worker processes import: the objects of the application's extension."""

import os

from flask import current_app
from flask.cli import ScriptInfo

_app = current_app if current_app else ScriptInfo(os.environ.get("FLASK_APP")).load_app()
globals().update({f"object{n}": one for n, one in enumerate(_app.extensions["firm"].objects)})
