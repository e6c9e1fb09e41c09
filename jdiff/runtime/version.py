"""The version that results record, where every layer can read it."""

VERSION = "0.2.0.dev0"
