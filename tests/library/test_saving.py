"""An export loses no file, and its .pte, .ptd and tokenizer are replaced together or not at all."""

import errno
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.exir import ExecutorchProgramManager

from support.files import contents_of
from support.programs import export, run_command
from support.transformers import byte_tokenizer, text_decoder
from vkq._cli.main import main
from vkq._files.saving.transaction import replace_together

FLAGS = "--scheme float --gpus software --context 8"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Has a checkpoint with its export in m.pte, m.ptd and m.tokenizer, and linear.pt2."""
    path = tmp_path_factory.mktemp("earlier")
    text_decoder().save_pretrained(path / "model")
    byte_tokenizer().save_pretrained(path / "model")
    assert main(f"export {path}/model -o {path}/m.pte --external-weights {FLAGS}".split()) == 0
    linear, x = torch.nn.Linear(16, 16), torch.randn(2, 16)
    torch.export.save(export(linear, [x]), path / "linear.pt2")
    np.save(path / "x.npy", x.numpy())
    np.save(path / "y.npy", linear(x).detach().numpy())
    return path


@pytest.fixture(autouse=True)
def folder(earlier, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(earlier, tmp_path / "work"))
    return Path.cwd()


def assert_is_the_linear_layer(*arguments):
    done = run_command("vkq-run", *arguments, "--input=x.npy", "--expect=y.npy", "--atol=1e-5")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_new_export_keeps_a_users_files_and_leaves_nothing_stale(command):
    Path("m.tokenizer/notes.txt").write_text("mine")
    Path("model/chat_template.jinja").unlink()
    command(f"export model -o m.pte {FLAGS}")
    assert Path("m.tokenizer/notes.txt").read_text() == "mine"
    assert not Path("m.tokenizer/chat_template.jinja").exists()
    assert not Path("m.ptd").exists()

    command("export linear.pt2 -o m.pte")
    assert os.listdir("m.tokenizer") == ["notes.txt"]
    assert_is_the_linear_layer("m.pte")


def test_a_folder_that_only_vkq_wrote_goes_with_its_model(command):
    command("export linear.pt2 -o m.pte --external-weights")
    assert not Path("m.tokenizer").exists()
    assert_is_the_linear_layer("m.pte", "--data=m.ptd")


def test_a_tokenizer_with_no_manifest_loads_and_its_edits_are_kept(command):
    shutil.rmtree("m.tokenizer")
    byte_tokenizer().save_pretrained("m.tokenizer")
    Path("m.tokenizer/chat_template.jinja").write_text("{{ messages[0].content }}")
    assert command("generate m.pte abc -n 1 --json")["prompt_tokens"] == 3
    found = command(f"export model -o m.pte {FLAGS} --json")
    kept = Path(found["previous_tokenizer"], "chat_template.jinja")
    assert kept.read_text() == "{{ messages[0].content }}"
    assert command("generate m.pte abc -n 1 --json")["prompt_tokens"] == 5  # with "<s>" and ":"


def test_the_weights_of_another_export_are_refused(command):
    command("export linear.pt2 --external-weights")
    shutil.copy("m.ptd", "linear.ptd")
    assert ".ptd" in command("bench linear.pte", status=2)


@pytest.mark.parametrize(
    ("setup", "line", "named"),
    [
        ("cp -r model src.tokenizer", "src.tokenizer -o src.pte", "src.tokenizer"),
        ("cp -r model a.tokenizer; cp m.pte a.pte", "model -o a.pte", "a.tokenizer/"),
        ("ln -s model a.tokenizer", "model -o a.pte", "a.tokenizer"),
        ("mkdir a.tokenizer; cp model/tok* a.tokenizer", "model -o a.pte", "a.tokenizer/"),
        ("echo mine >a.tokenizer", "model -o a.pte", "a.tokenizer"),
        ("echo mine >m.tokenizer/chat_template.jinja", "model -o m.pte", "chat_template.jinja"),
        ("echo mine >a.ptd", "model -o a.pte --external-weights", "a.ptd"),
        ("echo mine >linear.pte", "linear.pt2", "linear.pte"),
        (":", "model -o m.int8 --external-weights", "m.ptd"),
        ("mv m.pte m.int8", "model -o m.pte --external-weights", "m.ptd"),
        ("ln -s m.ptd n.ptd", "linear.pt2 -o n.pte --external-weights", "n.ptd"),
        ("ln -s m.ptd n.ptd; cp m.pte n.pte", "linear.pt2 -o n.pte --external-weights", "n.ptd"),
        ("ln -s m.tokenizer n.tokenizer", "linear.pt2 -o n.pte", "n.tokenizer"),
        (":", "model -o a.ptd --external-weights", "a.ptd"),
        (":", "linear.pt2 -o x.npy", "x.npy"),
        (":", "linear.pt2 --etrecord m.pte", "m.pte"),
        (":", "linear.pt2 --etrecord linear.pte", "linear.pte"),
        ("ln linear.pt2 a.pte", "linear.pt2 -o a.pte", "a.pte"),
        ("ln -s model/model.safetensors a.pte", "model -o a.pte", "a.pte"),
    ],
)
def test_an_export_that_would_lose_a_file_is_refused_at_once(setup, line, named, command, folder):
    assert run_command("sh", "-ec", setup).returncode == 0
    before = contents_of(folder)
    (error,) = command(f"export {line}", status=2).splitlines()  # no work has started
    assert named in error.split(": ")[1]
    assert contents_of(folder) == before


@pytest.mark.parametrize(
    ("setup", "named"),
    [
        ("mv m.pte old.pte; rm -r m.tokenizer", "m.ptd"),
        ("mv m.pte old.pte; rm m.ptd", "m.tokenizer"),
        ("mv m.tokenizer shared; ln -s shared m.tokenizer", "m.tokenizer"),
    ],
)
def test_what_may_be_another_models_is_not_lost(setup, named, command, folder):
    assert run_command("sh", "-ec", setup).returncode == 0
    before = contents_of(folder)
    error = command("export linear.pt2 -o m.pte --external-weights", status=2)
    assert f"{named}: would be lost" in error
    assert contents_of(folder) == before


def test_a_deleted_pte_can_be_exported_again(command, folder):
    Path("m.pte").unlink()
    before = contents_of(folder)
    command(f"export model -o m.pte --external-weights {FLAGS}")
    assert before.items() < contents_of(folder).items()


def test_a_full_disk_leaves_the_earlier_export_whole(command, folder, monkeypatch):
    def write_a_part(_, file):
        file.write(b"a part")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents_of(folder)
    monkeypatch.setattr(ExecutorchProgramManager, "write_to_file", write_a_part)
    error = command("export linear.pt2 -o m.pte --external-weights", status=2)
    assert "m.pte: cannot be written: No space left on device" in error
    assert contents_of(folder) == before


def test_an_export_writes_through_a_link_and_keeps_the_modes(command):
    Path("latest.pte").symlink_to("m.pte")
    Path("m.pte").chmod(0o600)
    Path("m.ptd").chmod(0o640)
    command("export linear.pt2 -o latest.pte --external-weights")
    assert Path("latest.pte").is_symlink()
    assert [Path(name).stat().st_mode & 0o777 for name in ("m.pte", "m.ptd")] == [0o600, 0o640]
    assert_is_the_linear_layer("m.pte", "--data=m.ptd")


@pytest.mark.parametrize("failing", range(6))
def test_a_rename_that_fails_undoes_the_earlier_ones(failing, folder, monkeypatch):
    """Three old files are renamed away, and three new ones into their places."""
    outcomes, replace = iter([True] * failing + [False]), Path.replace

    def flaky(source, target):
        if not next(outcomes, True):
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        return replace(source, target)

    before = contents_of(folder)
    monkeypatch.setattr(Path, "replace", flaky)
    paths = [Path("m.pte"), Path("m.ptd"), Path("new/folder/file")]
    with pytest.raises(OSError, match="cannot be written: Operation not permitted"):
        replace_together(dict.fromkeys(paths, lambda file: file.write(b"new")), [Path("x.npy")])
    assert contents_of(folder) == before


def killed_while_writing(number):
    script = f"""if True:
        import os, pathlib
        from vkq._files.saving.transaction import replace_together
        replace_together({{
            pathlib.Path("m.pte"): lambda file: file.write(b"new"),
            pathlib.Path("m.ptd"): lambda file: os.kill(os.getpid(), {int(number)}),
        }})
    """
    assert run_command(sys.executable, "-c", script).returncode == -number


def test_sigterm_while_writing_changes_nothing(folder):
    before = contents_of(folder)
    killed_while_writing(signal.SIGTERM)
    assert contents_of(folder) == before


def test_what_a_killed_export_leaves_goes_with_the_next(folder):
    before = contents_of(folder)
    killed_while_writing(signal.SIGKILL)
    assert before.items() < contents_of(folder).items()
    replace_together({Path("other.pte"): lambda file: file.write(b"new")})
    assert contents_of(folder) == before | {"other.pte": b"new"}
