"""Each package keeps its own revisions. A release that has a new one repeats `upgrade` here."""

from django.db import migrations

from firm_contrib.django import schema


class Migration(migrations.Migration):
    initial = True
    operations = (
        migrations.RunPython(
            lambda apps, editor: schema.upgrade(editor.connection),
            lambda apps, editor: schema.drop(editor.connection),
        ),
    )
