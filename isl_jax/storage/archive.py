"""The container: an uncompressed `.npz` of a JSON manifest and the arrays' bytes.

docs/saving.md describes the format.
"""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

FORMAT, VERSION = "isl_jax", 1
MOST_MANIFEST_BYTES = 2**28

PathLike = str | os.PathLike[str]


def write(path: PathLike, kind: str, content: Any, payload: bytes | bytearray) -> None:
    """Writes a whole file or nothing: a file that is there is replaced only once the new one is."""
    manifest = json.dumps({"format": FORMAT, "version": VERSION, "kind": kind, "content": content})
    if len(manifest) > MOST_MANIFEST_BYTES:
        raise ValueError(f"This {kind} has too many parts to save. Fit fewer columns at a time.")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path {path} is in a folder that does not exist. Create it first.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            members = (np.frombuffer(member, np.uint8) for member in (manifest.encode(), payload))
            np.savez(file, manifest=next(members), arrays=next(members))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    """Reads a member's bytes. Reading them all checks their CRC."""
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type != zipfile.ZIP_STORED or max(info.file_size, info.compress_size) > most:
        raise ValueError(f"its {name} is compressed, or declares more than {most:,} bytes")
    with archive.open(info) as member:
        np.lib.format.read_magic(member)
        np.lib.format.read_array_header_1_0(member)
        return member.read()


def unreadable(path: PathLike, cause: object) -> ValueError:
    """The error for a file that is damaged or foreign."""
    return ValueError(
        f"path {path} is damaged or is not an isl_jax file ({cause}). Use another copy, or fit "
        "again."
    )


def read(path: PathLike, kinds: tuple[str, ...]) -> tuple[Any, bytes]:
    """Returns the content and the arrays' bytes of a file of one of `kinds`."""
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(_member(archive, "manifest", min(size, MOST_MANIFEST_BYTES)))
                is_newer = manifest["format"] == FORMAT and manifest["version"] > VERSION
                if not is_newer:
                    if (manifest["format"], manifest["version"]) != (FORMAT, VERSION):
                        raise ValueError("its format or version is unknown")
                    content, kind = manifest["content"], manifest["kind"]
                    payload = _member(archive, "arrays", size)
        # Damaged bytes reach the parsers of three formats, each with errors of its own.
        except Exception as error:
            raise unreadable(path, f"{type(error).__name__}: {error}") from error
    if is_newer:
        raise ValueError(
            f"path {path} has format version {manifest['version']}, and this isl_jax reads up to "
            f"{VERSION}. Upgrade isl_jax."
        )
    if kind not in kinds:
        raise ValueError(
            f"path {path} holds a {kind}, not a {' or '.join(kinds)}. load opens a model or a "
            "forecaster, load_state a state, and checkpoint= a checkpoint."
        )
    return content, payload
