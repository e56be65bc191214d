"""Web pages on which an operator sees what firm's packages are doing, and puts it right."""

from typing import TYPE_CHECKING

from firm_core.exports import export_lazily

if TYPE_CHECKING:
    from firm_dashboard.dashboard import Dashboard as Dashboard
    from firm_dashboard.password import Password as Password
else:
    export_lazily(globals(), {".dashboard": ["Dashboard"], ".password": ["Password"]})
