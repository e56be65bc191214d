"""What the packages share: dialects, transactions, migrations, roles, settings and the codec."""
