"""Flags, environment and config file, resolved into one frozen, validated Settings."""
