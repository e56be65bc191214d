"""The entry in `INSTALLED_APPS`."""

from typing import Any

from django.apps import AppConfig
from django.db import connections
from django.db.migrations.loader import MigrationLoader
from django.db.models.signals import post_migrate

from firm_contrib import tables
from firm_contrib.django import schema
from firm_contrib.django.configuration import options_of
from firm_contrib.django.database import database_named, is_test_run
from firm_contrib.packages import KINDS
lazy from firm_contrib.django import objects


class FirmConfig(AppConfig):
    name = "firm_contrib.django"
    label = "firm"

    def ready(self) -> None:
        for package in KINDS:
            database_named(options_of(package)["database"])
        post_migrate.connect(self._after_migrate_or_flush, sender=self)

    def _after_migrate_or_flush(self, using: str, **signal: Any) -> None:
        if "plan" not in signal:
            if is_test_run():  # `TransactionTestCase` has emptied the tables that Django knows
                for package in schema.packages_on(using):
                    tables.empty(getattr(objects, package))
        elif MigrationLoader.migrations_module(self.label)[0] is None:  # they are switched off
            schema.upgrade(connections[using])
