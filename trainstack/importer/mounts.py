"""A container's mounts: as volumes of the stack, as the job's files, or left for the patch."""

import base64
import binascii
from pathlib import PurePosixPath

from trainstack.importer.additions import Entry
from trainstack.importer.draft import Draft, move
from trainstack.importer.objects import all_containers, at
from trainstack.objects.manifest import Manifest
from trainstack.spec.files import Files, content_of, left_out
from trainstack.volumes.gcsfuse import GcsFuse
from trainstack.workloads.mpi_job import MpiJob

_TYPED = {"name", "mountPath", "readOnly", "subPath"}
_GUESSED_CLAIM = {"size": "100Gi", "access": "ReadWriteMany"}
_CLAIMING = ("claim", "fsx", "efs", "s3", "filestore")


def take_mounts(draft: Draft, container: Manifest, pod: Manifest, launcher: bool = False) -> Manifest:
    volumes = {volume["name"]: volume for volume in pod.get("volumes", ())}
    mounts: Manifest = {}
    # A launcher's other containers can only be patched in, and so can the volumes that it shares with them.
    others = (it for it in all_containers(pod) if launcher and it is not container)
    patched = {mount["name"] for other in others for mount in other.get("volumeMounts", ())}
    patched |= set(MpiJob.injected_volumes) - volumes.keys() if draft.source.kind == "MPIJob" else set()
    for mount in container.pop("volumeMounts", ()):
        path, volume = str(PurePosixPath("/", mount["mountPath"])), volumes.get(mount["name"])
        plain = mount.keys() <= _TYPED
        if mount["name"] in patched:
            container.setdefault("volumeMounts", []).append(mount)
        elif volume is None:
            # The manifest's mistake, which preflight will name.
            mounts[path] = mount["name"]
        elif path == "/dev/shm" and not launcher and ("emptyDir" in volume or at(volume, ("hostPath", "path")) == path):
            move(dict(volume.get("emptyDir", {})), draft.keys, sizeLimit="sharedMemory")
        elif plain and _take_files(draft, volume, mount, path):
            continue
        elif plain and (name := _stack_volume(draft, volume, is_read_only(mount, volume))):
            options = {"readOnly": is_read_only(mount, volume), "subPath": mount.get("subPath")}
            mounts[path] = {"volume": name, **kept} if (kept := {k: v for k, v in options.items() if v}) else name
        else:
            container.setdefault("volumeMounts", []).append(mount)
            if claim := at(volume, ("persistentVolumeClaim", "claimName")):
                _claim(draft, claim)
            for source in (volume, *at(volume, ("projected", "sources"))):
                if secret := at(source, ("secret", "secretName")) or at(source, ("secret", "name")):
                    draft.need_secret(secret)
    return mounts


def is_read_only(mount: Manifest, volume: Manifest) -> bool:
    return any(isinstance(part, dict) and part.get("readOnly") for part in (mount, *volume.values()))


def config_files(config_map: Manifest, source: Manifest) -> Files:
    """What a volume shows of a ConfigMap, by path."""
    files: Files = dict(config_map.get("data", {}))
    for key, text in config_map.get("binaryData", {}).items():
        try:
            files[key] = base64.b64decode(text)
        except (binascii.Error, ValueError):
            files[key] = text
    if "items" in source:
        return {item["path"]: files[item["key"]] for item in source["items"] if item["key"] in files}
    return files


def as_loaded(content: str | bytes) -> str | bytes:
    """As it will be when it is read from the job's folder."""
    return content_of(content.encode() if isinstance(content, str) else content)


def _take_files(draft: Draft, volume: Manifest, mount: Manifest, path: str) -> bool:
    source = volume.get("configMap", {})
    found = draft.bundle.find(draft.source, "ConfigMap", source.get("name"))
    files = config_files(found.body, source) if found else {}
    part = mount.get("subPath", "").strip("/")
    shown = [file for file in files if not part or f"{file}/".startswith(f"{part}/")]
    # A name must not lead out of the job's folder.
    names = (name for file in (*files, source.get("name", "")) for name in file.split("/"))
    if not shown or path == "/job" or any(name in ("", ".", "..") or not name.isprintable() for name in names):
        return False
    draft.take("ConfigMap", source["name"], f"became files of {draft.name}")
    folder = _loadable(source["name"])
    added = {f"{folder}/{_loadable(file)}": as_loaded(files[file]) for file in shown}
    draft.files = dict(sorted((draft.files | added).items()))
    places = draft.keys.setdefault("files", {})
    if all(_loadable(file) == file for file in shown):
        places[path] = f"{folder}/{part}".rstrip("/")
    else:
        for file in shown:
            places[str(PurePosixPath(path, file.removeprefix(part).lstrip("/")))] = f"{folder}/{_loadable(file)}"
    return True


def _loadable(path: str) -> str:
    """Dotfiles and the like are left out of a job's folder, so they are stored under another name."""
    return "/".join(f"_{name}_" if left_out(name) else name for name in path.split("/"))


def _stack_volume(draft: Draft, volume: Manifest, read_only: bool) -> str | None:
    """The name of the stack's entry for it; None if there is no such kind."""
    name = volume["name"]
    if "persistentVolumeClaim" in volume:
        return _claim(draft, volume["persistentVolumeClaim"]["claimName"])
    if host := volume.get("hostPath"):
        # Without a type it may as well be a file or a socket.
        value = {"kind": "host-path", "path": host["path"], "type": host.get("type", "Any")}
        if value["type"] == "BlockDevice":
            return None
        if value["type"] == "DirectoryOrCreate":
            del value["type"]
    elif nfs := volume.get("nfs"):
        value = {"kind": "nfs", "server": nfs["server"], "path": nfs["path"]}
    elif at(volume, ("csi", "driver")) == GcsFuse.driver:
        attributes = dict(volume["csi"].get("volumeAttributes", {}))
        options = [option.strip() for option in attributes.pop("mountOptions", "").split(",")]
        value = {"kind": "gcsfuse", "bucket": attributes.pop("bucketName", "BUCKET")}
        value |= {"options": [it for it in options if it not in ("", "implicit-dirs")], "attributes": attributes}
    elif volume.keys() <= {"name", "emptyDir"} and volume.get("emptyDir", {}).get("medium", "") in ("", "Memory"):
        empty = volume.get("emptyDir", {})
        value = {"kind": "scratch", "size": empty.get("sizeLimit"), "memory": empty.get("medium") == "Memory"}
    else:
        return None
    value = {key: item for key, item in value.items() if item}

    def same(known: str, entry: Manifest) -> bool:
        entry = {key: item for key, item in entry.items() if not (key == "readOnly" and read_only)}
        # Two scratch volumes of one pod are alike, but not the same.
        return entry == value and (value["kind"] != "scratch" or known == name)

    return draft.additions.reuse_or_add("volumes", name, Entry(value), same)


def _claim(draft: Draft, claim: str) -> str:
    found = draft.take("PersistentVolumeClaim", claim, "is an entry of trainstack:volumes") or {}
    spec, local = found.get("spec", {}), draft.additions.platform == "local"
    size, modes = at(spec, ("resources", "requests", "storage")), spec.get("accessModes", ["ReadWriteOnce"])
    access = next((mode for mode in modes if mode.endswith("Many")), next(iter(modes), None))
    if size and draft.can_create(found, {"resources", "accessModes", "storageClassName"}):
        entry = Entry({"size": size, "storageClass": spec.get("storageClassName"), "access": access})
    elif local:
        entry = Entry(_GUESSED_CLAIM, "size and access")
    else:
        entry = Entry({"existing": True, "access": found and access})
    taken = claim in draft.additions.section("volumes") or not claim.replace("-", "").isalnum() or not claim.islower()
    value = {"kind": "claim", "claimName": claim if taken or not claim[0].isalpha() else None, **entry.value}

    def same(known: str, other: Manifest) -> bool:
        claims = other.get("kind") in _CLAIMING or other.get("persistent")
        return bool(claims) and other.get("claimName", known) == claim

    entry = Entry({key: item for key, item in value.items() if item}, entry.guess)
    return draft.additions.reuse_or_add("volumes", claim, entry, same)
