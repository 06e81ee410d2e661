"""Source as users save it, and archives and folders that must do no harm."""

import os
import stat
import time
import zipfile

import pytest

import npu_ops
from npu_ops import CaseError
from npu_ops.ascendc import example, read_uploads, sources, syntax
from npu_ops.ascendc.project import project_of

CLEAN = example("softsign")["files"]


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return root


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def test_a_windows_copy_with_its_build_folder_reads_as_the_clean_one(tmp_path):
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in CLEAN.items()}
    clutter = ["build_out/op_kernel/softsign.cpp", ".git/a.cpp", "op_host/._softsign.cpp"]
    clutter += ["examples/test_aclnn.cpp", "op_kernel/build/gen.cpp", "README.md"]
    root = write(tmp_path, saved | dict.fromkeys(clutter, "int main("))
    assert npu_ops.read_source(root) == CLEAN


def test_gbk_comments_change_nothing(tmp_path):
    comment = "// 计算每个核的长度\n".encode("gbk")
    files = npu_ops.read_source(
        write(tmp_path, {k: v.encode() + comment for k, v in CLEAN.items()})
    )
    plans = [npu_ops.plan(example("softsign") | {"files": each}) for each in (files, CLEAN)]
    assert plans[0].tiling.data == plans[1].tiling.data == {"total": 12159, "perCore": 4053}


def test_a_zip_from_macos_or_windows(tmp_path):
    mac = {f"我的算子/{name}": text for name, text in CLEAN.items()}
    mac |= {"__MACOSX/我的算子/op_host/._softsign.cpp": b"\0\5", "我的算子/.DS_Store": b"\0"}
    assert npu_ops.read_source(zipped(tmp_path / "mac.zip", mac)) == CLEAN
    windows = {name.replace("/", "\\"): text for name, text in CLEAN.items()}
    assert read_uploads([("a.ZIP", zipped(tmp_path / "w.zip", windows).read_bytes())]) == CLEAN


def test_one_file_brings_only_the_headers_beside_it(tmp_path):
    text = '#include "a.h"\n#include "../secret.h"\n#include "link.h"\n// #include "b.h"\n'
    files = {"op/main.asc": text, "op/a.h": '#include "in/c.h"', "op/in/c.h": "", "op/b.h": ""}
    write(tmp_path, files | {"secret.h": "secret"})
    (tmp_path / "op/link.h").symlink_to(tmp_path / "secret.h")
    assert list(npu_ops.read_source(tmp_path / "op/main.asc")) == ["main.asc", "a.h", "in/c.h"]


def test_links_and_pipes_are_left_out(tmp_path):
    root = write(tmp_path / "op", CLEAN)
    write(tmp_path, {"private/key.h": "secret"})
    (root / "op_kernel/key.h").symlink_to(tmp_path / "private/key.h")
    (root / "op_kernel/more").symlink_to(tmp_path / "private")
    os.mkfifo(root / "op_kernel/pipe.h")
    assert npu_ops.read_source(root) == CLEAN
    link = zipfile.ZipInfo("op_kernel/key.h")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert npu_ops.read_source(zipped(tmp_path / "a.zip", CLEAN | {link: "../key.h"})) == CLEAN


@pytest.mark.parametrize(
    ("files", "method", "words"),
    [
        ({"a.cpp": bytes(2 * sources.MAX_SOURCE_BYTES)}, zipfile.ZIP_DEFLATED, "limit of 16 MiB"),
        ({"a.cpp": "x"}, zipfile.ZIP_BZIP2, "unusual compression"),
        ({f"{n}.h": "" for n in range(1001)}, zipfile.ZIP_STORED, "over 1,000 source files"),
        ({"a.cpp": "", "/etc/b.cpp": ""}, zipfile.ZIP_STORED, "not a plain relative"),
        ({"notes.txt": ""}, zipfile.ZIP_STORED, "holds no source file"),
    ],
)
def test_bad_archives(tmp_path, files, method, words):
    with pytest.raises(CaseError, match=words):
        npu_ops.read_source(zipped(tmp_path / "a.zip", files, method))


def test_a_cut_archive_and_a_missing_path(tmp_path):
    data = zipped(tmp_path / "a.zip", CLEAN).read_bytes()
    for damaged in (data[:200], data[:100] + bytes(50) + data[150:]):
        with pytest.raises(CaseError, match=r"cannot read a\.zip"):
            read_uploads([("a.zip", damaged)])
    with pytest.raises(CaseError, match="No such file"):
        npu_ops.read_source(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"files": "my_op"}, "text, not a path"),
        ({"files": {"../a.cpp": ""}}, "not a plain relative"),
        ({"files": {"a.cpp": "int".encode("utf-16").decode("latin1")}}, "UTF-16"),
        ({"files": {"a.cpp": "int f();"}}, "no kernel"),
        ({"defines": {"A": "1\n#include <x>"}}, "one line"),
        ({"soc": "950"}, "910B and 910_93 only"),
    ],
)
def test_bad_cases(changes, words):
    with pytest.raises(CaseError, match=words):
        npu_ops.plan(example("softsign") | changes)


def test_a_case_survives_json():
    keys = {"tiling": {"alpha": 0.1, "a": {"b": [1, 2]}}, "defines": {"N": 2}, "auto_sync": False}
    case = npu_ops.parse_case(example("residual_scale") | keys)
    assert case.to_dict() == example("residual_scale") | keys
    again = npu_ops.parse_case(case.to_dict())
    assert (again, hash(again)) == (case, hash(case))


def test_includes_resolve_by_their_tail():
    names = ["op_kernel/log.h", "op_kernel/arch35/t.h", "op_kernel/arch22/t.h", "op_host/a.cpp"]
    project = project_of(dict.fromkeys(names, ""), {})
    for include, wanted in {
        "experimental/math/log/op_kernel/log.h": "op_kernel/log.h",
        "log/log.h": None,
        "t.h": "op_kernel/arch22/t.h",
        "../op_kernel/arch35/t.h": "op_kernel/arch35/t.h",
    }.items():
        assert project.resolve(include, "op_host/a.cpp") == wanted


def test_a_launch_is_rewritten_on_its_own_lines():
    text = 'puts("a<<<1>>>(x)"); // b<<<1>>>(x)\nns::k<T, 2>\n<<<n,\n0, s>>>(x);\nend'
    lines = syntax.as_cpp(text).split("\n")
    assert (lines[0], lines[4:]) == (text.split("\n")[0], ["end"])
    assert "ns::k<T, 2>(npu_arguments...)" in lines[3]


@pytest.mark.parametrize("piece", ["/*", '"', "a<", "a<<<", "__global__ void f(", " ", "extern "])
def test_scanning_takes_linear_time(piece):
    def seconds(count):
        text, start = "<<<" + piece * count, time.process_time()
        syntax.as_cpp(text), syntax.entries(text), syntax.includes(text)
        return time.process_time() - start

    assert seconds(16_000) < 30 * seconds(2000) + 0.05
