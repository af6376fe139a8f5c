"""Writes one small package for each ecosystem, laid out as the hosts of registry.rs serve them."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path


def put(url, contents):
    path = Path(sys.argv[1], url)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def npm(base):
    for name, needs, code in [
        ("greeting", {"@words/hello": "^1.0.0"}, "require('@words/hello')"),
        ("@words/hello", {}, "'hello'"),
    ]:
        manifest = {"name": name, "version": "1.0.0", "dependencies": needs}
        files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = {code}"}
        archive = tar({f"package/{file}": text for file, text in files.items()})
        url = f"{base}/{name}/-/{name.split('/')[-1]}-1.0.0.tgz"
        digest = base64.b64encode(hashlib.sha512(archive).digest()).decode()
        manifest["dist"] = {"tarball": f"https://{url}", "integrity": f"sha512-{digest}"}
        index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        index["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
        put(url, archive)
        put(f"{base}/{name}/index.json", json.dumps(index))


def pypi(base, files):
    info = "greeting-1.0.dist-info"
    wheel = zipped(
        {
            "greeting.py": "print('hello')",
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )
    name, digest = "greeting-1.0-py3-none-any.whl", hashlib.sha256(wheel).hexdigest()
    url = f"{files}/packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{name}"
    put(url, wheel)
    link = f'<a href="https://{url}#sha256={digest}">{name}</a>'
    put(f"{base}/simple/greeting/index.html", f"<!DOCTYPE html>{link}")


def cargo(index, files):
    manifest = '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tar({"greeting-1.0.0/Cargo.toml": manifest, "greeting-1.0.0/src/lib.rs": ""})
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}}
    config = {"dl": f"https://{files}/crates", "auth-required": index.startswith("private")}
    put(f"{files}/crates/greeting/1.0.0/download", crate)
    put(f"{index}/gr/ee/greeting", json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}))
    put(f"{index}/config.json", json.dumps(config))


def go(base):
    module = "github.com/Words/greeting"
    versions, manifest = f"{base}/github.com/!words/greeting/@v", f"module {module}\n"
    files = {"go.mod": manifest, "greeting.go": "package greeting\n"}
    put(f"{versions}/list", "v1.0.0\n")
    put(f"{versions}/v1.0.0.info", '{"Version": "v1.0.0"}')
    put(f"{versions}/v1.0.0.mod", manifest)
    put(f"{versions}/v1.0.0.zip", zipped({f"{module}@v1.0.0/{k}": v for k, v in files.items()}))


def maven(base):
    pom = (
        "<project><modelVersion>4.0.0</modelVersion><groupId>org.words</groupId>"
        "<artifactId>greeting</artifactId><version>1.0</version>"
        "<packaging>pom</packaging></project>"
    )
    for ending, contents in [("pom", pom.encode()), ("jar", zipped({"hello": ""}))]:
        url = f"{base}/org/words/greeting/1.0/greeting-1.0.{ending}"
        put(url, contents)
        put(f"{url}.sha1", hashlib.sha1(contents).hexdigest())


npm("registry.npmjs.org")
npm("registry.yarnpkg.com")
pypi("pypi.org", "files.pythonhosted.org")
cargo("index.crates.io", "static.crates.io")
go("proxy.golang.org")
put("sum.golang.org/lookup/github.com/!words/greeting@v1.0.0", "a record")
maven("repo.maven.apache.org/maven2")
for host in ["mirror.test", "private.test"]:
    npm(f"{host}/repo/npm")
    pypi(f"{host}/repo/pypi", f"{host}/repo/pypi")
    cargo(f"{host}/repo/cargo/index", f"{host}/repo/cargo")
    go(f"{host}/repo/go")
    maven(f"{host}/repo/maven")
