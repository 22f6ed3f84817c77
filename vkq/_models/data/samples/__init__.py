"""The photographs and recordings on which an export is measured. CREDITS.md has their sources."""

from pathlib import Path

PHOTOS = sorted(Path(__file__).parent.glob("*.jpg"))
RECORDINGS = sorted(Path(__file__).parent.glob("*.opus"))
