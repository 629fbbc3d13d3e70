"""What users pass (folders, tables, objects in memory), as items."""
