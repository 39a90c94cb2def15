"""These tests are of an installed wheel: see .ci/wheel."""

import getpass
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parents[2]
DATA = ROOT / "testdata"
FIXTURES = ROOT / "tests/fixtures"
DIGITS, FLOAT, INT8 = DATA / "digits", DATA / "digits-float.tflite", DATA / "digits-int8.tflite"
ONNX = DATA / "digits.onnx"
NAMES = (DATA / "digits-names.txt").read_text().split()

FILES = sorted(DIGITS.glob("*/*.png"))
PIXELS = np.stack([np.asarray(Image.open(file)) for file in FILES])
TENSORS = (PIXELS / np.float32(255))[..., None]
LABELS = np.array([int(file.parent.name) for file in FILES])

litert = Interpreter(str(FLOAT))
litert.allocate_tensors()


def original(batch):
    """The float model, on another runtime than ours."""
    litert.set_tensor(litert.get_input_details()[0]["index"], batch)
    litert.invoke()
    return litert.get_tensor(litert.get_output_details()[0]["index"])


SCORES = np.concatenate([original(tensor[None]) for tensor in TENSORS])


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """The folder for temporary files, in which no test may leave any."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    yield folder
    assert not list(folder.glob("boardcheck-*"))


@pytest.fixture
def boards(tmp_path, monkeypatch):
    """`pi` is an sshd that calls itself AArch64 and runs programs under QEMU. `dead` never answers."""
    for key in ["host", "user"]:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "uname").write_text('#!/bin/sh\n[ "$1" = -m ] && echo aarch64 || echo board\n')
    (tmp_path / "uname").chmod(0o755)
    session = f"env -i HOME={tmp_path} PATH={tmp_path}:/usr/bin:/bin BOARDCHECK_EMULATOR=qemu-aarch64"
    (tmp_path / "sshd_config").write_text(
        f"HostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nLoginGraceTime 0\n"
        f'LogLevel ERROR\nForceCommand cd {tmp_path} && exec {session} sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    (tmp_path / "known").write_text("pi " + (tmp_path / "host.pub").read_text())
    (tmp_path / "ssh_config").write_text(
        f"Host dead\nProxyCommand false\nHost pi\nProxyCommand /usr/sbin/sshd -i -f {tmp_path}/sshd_config\n"
        f"Host *\nUser {getpass.getuser()}\nBatchMode yes\nIdentityFile {tmp_path}/user\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {tmp_path}/known\nGlobalKnownHostsFile none\n"
    )
    # As root, sshd needs the empty folder that its service would have made.
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    monkeypatch.setenv("BOARDCHECK_SSH", f"ssh -F {tmp_path}/ssh_config")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "none"))
