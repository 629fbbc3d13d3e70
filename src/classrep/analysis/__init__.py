"""Questions about models and data: recognition tasks, domain gap, tuning, and their pages."""
