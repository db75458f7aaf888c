"""How a site shares its cluster: limits, accounts, service levels, costs and budgets."""
