"""Downloads of made-up files in the official formats, from a server on loopback."""

import gzip
import hashlib
import http.server
import io
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cocolib as cc
from cocolib.data import conversions, downloads, named
from cocolib.workflow.cli import main

PIXELS = np.random.default_rng(0).integers(256, size=(3, 96, 96, 3), dtype=np.uint8)


CIFAR = np.random.default_rng(1).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
CIFAR_SPLITS = {"train": range(10), "test": range(10, 12)}  # image i is of class i % 10
IDX_NAMES = list(named.IDX_FILES["mnist"])


def tar(contents):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def stl10_archive():
    records = b"".join(image[:, :, c].T.tobytes() for image in PIXELS for c in range(3))
    parts = {"X": records, "y": bytes([1, 10, 4])}
    names = "test_X", "test_y", "unlabeled_X", "train_X", "train_y"
    return tar({f"stl10_binary/{name}.bin": parts[name[-1]] for name in names})


def cifar10_record(index):
    return bytes([index % 10]) + b"".join(CIFAR[index, :, :, c].tobytes() for c in range(3))


def cifar10_archive():
    batches = {f"data_batch_{k + 1}.bin": (9 - k, k) for k in range(5)} | {
        "test_batch.bin": (11, 10)
    }
    contents = {name: b"".join(map(cifar10_record, indices)) for name, indices in batches.items()}
    contents["batches.meta.txt"] = b"airplane\n"
    return tar({f"cifar-10-batches-bin/{name}": content for name, content in contents.items()})


FILES = {
    name: gzip.compress(bytes(16) + b"\xff" * 2 * 784 if "images" in name else bytes(8) + b"\3\7")
    for name in IDX_NAMES
} | {"stl10_binary.tar.gz": stl10_archive(), "cifar-10-binary.tar.gz": cifar10_archive()}
SUMS = {name: hashlib.md5(content).hexdigest() for name, content in FILES.items()}


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        _, kind, name = self.path.split("/")
        self.server.requests.append(kind)
        if kind.isdecimal():
            self.send_error(int(kind))
            return
        content = b"not the file" if kind == "wrong" else FILES[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:10] if kind in ("stall", "cut") else content)
        if kind == "stall":
            self.server.stalled.set()
            self.server.over.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "MIRRORS", {})
    monkeypatch.setattr(named, "FASHION_DEBIAN", tmp_path / "debian")
    archives = {name: (file, SUMS[file]) for name, (file, _) in downloads.ARCHIVES.items()}
    monkeypatch.setattr(downloads, "ARCHIVES", archives)
    unpacked = {file: hashlib.md5(gzip.decompress(FILES[file])).hexdigest() for file in IDX_NAMES}
    sums = {file: named.Md5(SUMS[file], unpacked[file]) for file in IDX_NAMES}
    monkeypatch.setattr(named, "IDX_FILES", dict.fromkeys(named.IDX_FILES, sums))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.stalled, server.over = [], threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


def get(server, name="mnist", kinds=("good",), timeout=10):
    downloads.download(name, mirrors=[f"{server.url}/{kind}" for kind in kinds], timeout=timeout)
    return cc.load_dataset(name).labels.tolist()


@pytest.mark.parametrize("fault", ["403", "503", "stall", "cut", "wrong"])
def test_a_bad_mirror_gives_way_to_the_next(server, fault):
    assert get(server, kinds=(fault, "good"), timeout=1) == [3, 7]
    assert server.requests == [fault, "good"] * 4


def test_with_no_mirror_left_the_message_says_what_to_put_where(server, tmp_path, capsys):
    assert main(["data", "MNIST", "--mirror", f"{server.url}/503"]) == 1
    message = capsys.readouterr().err
    assert "503" in message and "Get train-images-idx3-ubyte.gz" in message
    assert f"put it in {tmp_path / 'MNIST' / 'raw'}" in message
    assert not list((tmp_path / "MNIST/raw").iterdir())


def test_a_killed_download_is_finished_by_the_next(server, tmp_path):
    command = [sys.executable, "-m", "cocolib", "data", "mnist", "--mirror", f"{server.url}/stall"]
    with subprocess.Popen(command) as process:
        stalled = server.stalled.wait(120)
        process.kill()
    assert stalled and not list(tmp_path.glob("MNIST/raw/[!.]*"))
    assert get(server) == [3, 7]
    assert sorted(path.name for path in (tmp_path / "MNIST/raw").iterdir()) == sorted(IDX_NAMES)


def test_four_workers_fetch_each_file_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: get(server), range(4))) == [[3, 7]] * 4
    assert len(server.requests) == 4


def test_only_a_damaged_file_is_fetched_again(server, tmp_path):
    get(server)
    (tmp_path / "MNIST/raw/t10k-labels-idx1-ubyte.gz").write_bytes(b"\x1f")
    get(server)
    assert len(server.requests) == 5 and len(cc.load_dataset("mnist", split="test")) == 2


def test_a_read_only_folder_works(server, tmp_path):
    get(server)
    (tmp_path / ".mnist.lock").unlink(missing_ok=True)
    before = sorted(tmp_path.rglob("*"))
    tmp_path.chmod(0o555)  # root ignores this, so we also check that nothing was written
    try:
        assert get(server) == [3, 7]
    finally:
        tmp_path.chmod(0o755)
    assert sorted(tmp_path.rglob("*")) == before and len(server.requests) == 4


def test_stl10_is_upright_resized_grey_and_numbered_from_zero(server):
    assert get(server, "STL-10") == [0, 9, 3]
    expected = Image.fromarray(PIXELS[1]).resize((28, 28), Image.Resampling.BILINEAR).convert("L")
    found = cc.load_dataset("stl10", split="test").images[1, 0].numpy() * 255
    assert np.abs(found - np.asarray(expected)).max() < 0.51


@pytest.mark.parametrize(
    "name, file",
    [
        ("mnist", "MNIST/raw/t10k-labels-idx1-ubyte.gz"),
        ("stl10", "stl10-28.npz"),
        ("cifar10", "cifar-10-binary.tar.gz"),
    ],
)
def test_a_strangers_file_in_the_way_is_kept(server, tmp_path, name, file):
    path = tmp_path / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    path.with_name(f"{path.name}.old1").write_text("also mine")
    get(server, name)
    kept = [path.with_name(f"{path.name}.old{number}").read_text() for number in (1, 2)]
    assert kept == ["also mine", "mine"]


def test_whoever_may_read_the_folder_may_read_a_download(server, tmp_path):
    folder = tmp_path / "MNIST/raw"
    folder.mkdir(parents=True)
    folder.chmod(0o750)
    get(server)
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o640}


def test_fashion_mnist_is_fetched_if_debian_has_none(server):
    assert get(server, "fashion-mnist") == [3, 7]
    assert cc.load_dataset("fashion-mnist").classes[7] == "Sneaker"


def test_debians_files_need_no_download_though_they_are_packed_anew(server, tmp_path):
    (tmp_path / "debian").mkdir()
    for file in IDX_NAMES:
        (tmp_path / "debian" / file).write_bytes(gzip.compress(gzip.decompress(FILES[file]), 1))
    assert get(server, "Fashion_MNIST") == [3, 7]
    assert not server.requests


def test_an_archive_that_was_put_in_place_needs_no_download(server, tmp_path):
    (tmp_path / "stl10_binary.tar.gz").write_bytes(FILES["stl10_binary.tar.gz"])
    assert get(server, "stl10") == [0, 9, 3]
    assert not server.requests


def test_cifar10_has_each_image_in_colour_under_its_name(server):
    get(server, "CIFAR-10")
    cat = cc.load_dataset("cifar10").only("cat").images
    assert np.array_equal((255 * cat).round().movedim(1, 3), CIFAR[[3]])
    assert sorted(cc.load_dataset("cifar10", split="test").labels.tolist()) == [0, 1]


@pytest.fixture
def cifar10_pictures(tmp_path, monkeypatch):
    """A second data folder, which holds the made-up CIFAR-10 as PNG files."""
    root = tmp_path / "second" / downloads.CIFAR10_FOLDER
    for split, indices in CIFAR_SPLITS.items():
        for index in indices:
            folder = root / split / named.CLASSES["cifar10"][index % 10]
            folder.mkdir(parents=True)
            Image.fromarray(CIFAR[index]).save(folder / "x.png")
        records = sorted(map(cifar10_record, indices), key=lambda x: hashlib.sha256(x).digest())
        digest = hashlib.sha256(b"".join(records)).hexdigest()
        monkeypatch.setitem(conversions.CIFAR10_SHA256, split, digest)
    return root


def test_both_sources_of_cifar10_give_one_checksum(server, cifar10_pictures, monkeypatch):
    def checksums():
        get(server, "cifar10")
        return [cc.load_dataset("cifar10", split=split).checksum for split in CIFAR_SPLITS]

    from_archive = checksums()
    monkeypatch.setenv("COCOLIB_DATA", str(cifar10_pictures.parent))
    assert checksums() == from_archive
    assert len(server.requests) == 1


def test_a_lossy_copy_of_cifar10_is_refused(server, cifar10_pictures, monkeypatch):
    Image.fromarray(CIFAR[3]).save(cifar10_pictures / "train/cat/x.png", format="JPEG")
    monkeypatch.setenv("COCOLIB_DATA", str(cifar10_pictures.parent))
    with pytest.raises(ValueError, match="not exactly CIFAR-10"):
        get(server, "cifar10")
