"""Web pages on which an operator sees what firm's packages are doing, and puts it right."""

lazy from firm_dashboard.dashboard import Dashboard as Dashboard
lazy from firm_dashboard.password import Password as Password
