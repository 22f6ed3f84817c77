"""Tells whether a command has changed a folder."""


def contents_of(folder):
    """Returns the bytes of every file at any depth, hidden ones too, and None for each folder."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
