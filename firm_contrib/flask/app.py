"""What `flask firm` and its worker processes import: the objects of the application's extension."""

from flask import current_app
from flask.cli import ScriptInfo

_app = current_app if current_app else ScriptInfo().load_app()  # by FLASK_APP
globals().update({f"object{n}": one for n, one in enumerate(_app.extensions["firm"].objects)})
