"""What the examples share. This runs before each, and keeps other libraries' notices quiet."""

import logging
import os
import sys
import warnings
from importlib import resources
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
# On import, torchao reports its missing CUDA kernels, and PyTorch how torchao registers its enums.
logging.getLogger("torchao").setLevel(logging.ERROR)
logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)
warnings.simplefilter("ignore", FutureWarning)


def sample_photos() -> list[Path]:
    """Returns scikit-learn's photographs of the Summer Palace in Beijing, and of a flower."""
    folder = Path(str(resources.files("sklearn.datasets.images")))
    return [folder / "china.jpg", folder / "flower.jpg"]


def photo_to_classify() -> Path:
    """Returns the one that the command line names, or else a sample."""
    photo = Path(sys.argv[1]) if sys.argv[1:] else sample_photos()[0]
    return photo if photo.is_file() else sys.exit(f"{photo}: no such file")
