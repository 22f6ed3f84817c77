"""Classifies a photograph with ResNet-50 in static int8: ./dev demo [IMAGE]"""

from pathlib import Path

import vkq
from examples import photo_to_classify, sample_photos

photo = photo_to_classify()
print(f"device: {vkq.selected_device()}\nexporting ResNet-50", flush=True)
Path("out").mkdir(exist_ok=True)
# Two photographs are enough to show it. A product calibrates on a few hundred of its own.
# Export warns of what int8 costs this model: its class changes on samples of which it is unsure.
exported = vkq.export_pretrained("microsoft/resnet-50", scheme="int8", calibration=sample_photos())
path = exported.save("out/resnet50.pte")
print(f"wrote {path} ({exported.report['bytes'] / 1e6:.1f} MB)")
for each in vkq.pipeline(path)(photo):
    print(f"{each['score']:7.1%}  {each['label']}")
