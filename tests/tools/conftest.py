import json
import sys

import pytest

import vkq
from vkq._cli.main import main


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `vkq LINE` in this process, since importing PyTorch is slow."""
    monkeypatch.setenv("VKQ_DEVICE", "")
    monkeypatch.setenv("VK_KHRONOS_VALIDATION_LOG_FILENAME", "stdout")  # for vkq-run

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["vkq", *line.split()])
        capfd.readouterr()
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
        out, err = capfd.readouterr()
        assert code == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out

    vkq.devices()  # opens the validation layer's log before its name changes
    return run
