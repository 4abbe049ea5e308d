"""Collectors and whole runs on Ray. Nothing here is imported until the setting `ray` asks for it."""
