"""Classifies a photograph with ViT-Base at 4 bits: python -m examples.classify_vit [IMAGE]"""

from pathlib import Path

import vkq
from examples import photo_to_classify

photo = photo_to_classify()
Path("out").mkdir(exist_ok=True)
path = vkq.export_pretrained("google/vit-base-patch16-224", scheme="4w").save("out/vit.pte")
for each in vkq.pipeline(path)(photo):
    print(f"{each['score']:7.1%}  {each['label']}")
