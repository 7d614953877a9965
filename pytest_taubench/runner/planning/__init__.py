"""What the settings ask for, and whether it can be done. Nothing here spends."""
