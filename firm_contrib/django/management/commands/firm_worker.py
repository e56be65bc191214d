"""`manage.py firm_worker`."""

from firm_contrib.django.management.commands import firm


class Command(firm.Command):
    help = "Run workers until stopped. Short for `manage.py firm queue start`."
    leading = ("queue", "start")
